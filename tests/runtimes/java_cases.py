"""Loops in Java. `$R` is the folder of the runtimes that `run` installs."""

from case import Case

CASES = {}


def java(members, start, function, settle=3, jlinked=False, **more):
    source = (
        f"public class Shop {{{members}    public static void main(String[] words) throws Exception {{ {start} }}\n}}\n"
    )
    run, build = "$R/jdk25/bin/java", "$R/jdk25/bin/javac Shop.java"
    if jlinked:  # from Debian's JDK, as conda-forge's cannot link
        run, build = "jre/bin/java", "javac Shop.java && jlink --add-modules java.base --output jre"
    return Case({"Shop.java": source}, f"{run} -Xmx64m Shop", function, build, settle=settle, **more)


DRAIN_JAVA = """
    static volatile int left = 1;
    static void drain() {
        System.out.println("looping");
        while (left > 0) { // HERE
            left = 1; // HERE
        }
    }
"""
CASES["java-virtual-thread"] = java(
    DRAIN_JAVA, "Thread.startVirtualThread(() -> { Thread.yield(); drain(); }).join();", "Shop.drain"
)
CASES["java-jlinked"] = java(DRAIN_JAVA, "drain();", "Shop.drain", jlinked=True)
CASES["java-clock"] = java(
    """
    static void await(long deadline) {
        System.out.println("looping");
        while (System.nanoTime() < deadline) { // HERE
        }
    }
""",
    "await(Long.MAX_VALUE);",
    "Shop.await",
)
CASES["java-intrinsic"] = java(
    """
    static void shift(byte[] buffer) {
        System.out.println("looping");
        while (buffer[0] == 0) { // HERE
            System.arraycopy(buffer, 1, buffer, 0, buffer.length - 1); // HERE
        }
    }
""",
    "shift(new byte[4096]);",
    "Shop.shift",
)
CASES["java-big-numbers"] = java(
    """
    static void findKey(java.math.BigInteger modulus, java.math.BigInteger key) {
        System.out.println("looping");
        while (key.signum() >= 0) { // HERE
            key = key.modPow(modulus, modulus); // HERE
        }
    }
""",
    "var one = java.math.BigInteger.ONE; findKey(one.shiftLeft(2048).subtract(one), one.shiftLeft(2000).add(one));",
    "Shop.findKey",
    settle=10,  # The JIT compiler is the hottest thread at first.
)

COLLECTS = """
    static void collect() {
        var kept = new java.util.LinkedList<Integer>();
        for (int i = 0; i < 700_000; i++) kept.add(i);
        System.out.println("looping");
        while (kept.size() > 0) System.gc(); // HERE
    }
"""
for collector in "G1", "Serial":
    CASES[f"java-{collector}-collects"] = case = java(COLLECTS, "collect();", "garbage collection", may_lack_line=True)
    case.run = case.run.replace("-Xmx64m", f"-Xmx64m -XX:+Use{collector}GC")
CASES["java-writes"] = java(
    """
    static void complain() {
        System.out.println("looping");
        try (var nowhere = new java.io.FileOutputStream("/dev/null")) {
            while (true) nowhere.write(new byte[9]); // HERE
        } catch (java.io.IOException error) {}
    }
""",
    "complain();",
    "Shop.complain",
)
