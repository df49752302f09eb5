module Solver

# Code at the top level of a package runs while it is precompiled.
println(stderr, "precompiling Solver on ", gethostname())
flush(stderr)

# Stands in for a big package's minutes of compiling, for as long as a test wants.
while isfile("/tmp/keep-compiling")
    sleep(0.1)
end
sum(ones(UInt8, parse(Int, get(ENV, "PRECOMPILE_MB", "1")) * 2^20))

solve(n) = sum(1:n)

end
