# What a request's path, or a message's first word, makes a Ruby program do.
def burn(millis)
  clock = -> { Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID, :float_millisecond) }
  finish = clock.call + millis
  2000.times {} while clock.call < finish
end

def work(request)
  case request.delete("/").split.first
  when "light" then burn(4)
  when "heavy" then burn(40)
  when "slow" then burn(250)
  when "loop" then loop {}
  when "regex" then /^(a+)+\1$/.match?("#{"a" * 64}!")
  when "lock" then loop { Thread.pass }
  end
end
