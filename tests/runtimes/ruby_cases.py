"""Loops in Ruby. `$R` is the folder of the runtimes that `run` installs."""

from case import Case

CASES = {}

DRAIN_RB = """
def drain(queue)
  $stdout.syswrite "looping\\n"
  until queue.empty? # HERE
    queue[0] = 1 # HERE
  end # HERE
end
"""
RUBY = "$R/ruby4/bin/ruby --disable-gems"


def ruby(start, options="", **more):
    return Case({"shop.rb": DRAIN_RB + start}, f"{RUBY} {options} shop.rb", "drain", **more)


LONG_RB = DRAIN_RB.removesuffix("end\n") + "  queue.push(0)\n" * 20 + "end\ndrain([1])\n"
CASES["ruby-line"] = Case({"shop.rb": LONG_RB}, "/usr/bin/ruby --disable-gems shop.rb", "drain")
CASES["ruby-4"] = ruby("drain([1])")
CASES["ruby-4-threads"] = ruby("3.times { Thread.new { sleep } }\nThread.new { drain([1]) }.join")
CASES["ruby-4-ractor"] = ruby("def wait_for(ractor) = ractor.join\nwait_for(Ractor.new { drain([1]) })")
CASES["ruby-4-yjit"] = ruby("drain([1])", "--yjit --yjit-call-threshold=1", may_lack_line=True)
# A release that is not known yet, modelled by changing the version's text in a copy of the library.
CASES["ruby-unknown-version"] = Case(
    {"shop.rb": DRAIN_RB + "drain([1])"},
    f"env LD_PRELOAD=./libruby.so.4.0 LD_LIBRARY_PATH=$R/ruby4/lib {RUBY} shop.rb",
    "drain",
    r"sed -E 's/4\.0\.[0-9]\x00/4.1.0\x00/g' $R/ruby4/lib/libruby.so.4.0 >libruby.so.4.0",
    cause=r"4\.1\.0|version",
    may_lack_line=True,
)

# Its loop comes after 1,000 instructions, for which the index of lines has another form.
LATE_RB = DRAIN_RB.replace("  $stdout", "  queue.push(0)\n" * 200 + "  $stdout") + "  queue = 0\n" * 9 + "drain([1])\n"
for version in "2.7", "3.2", "3.3", "3.4", "4":
    CASES[f"ruby-{version}-late"] = Case(
        {"shop.rb": LATE_RB}, f"$R/ruby{version}/bin/ruby --disable-gems shop.rb", "drain"
    )
REGEX_RB = """
def validate(text)
  $stdout.syswrite "looping\\n"
  text.match?(/(a+)+\\1$/) # HERE
  nil
end
Fiber.new { validate("a" * 60 + "!") }.resume
"""
CASES["ruby-regex-in-a-fiber"] = Case({"shop.rb": REGEX_RB}, "/usr/bin/ruby --disable-gems shop.rb", "validate")
