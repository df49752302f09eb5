module load julia
export JULIA_DEPOT_PATH="$PWD/depot"
export JULIA_LOAD_PATH="$PWD"
export OPENBLAS_NUM_THREADS=1
# This build's libm asks for an executable stack, which glibc 2.41 grants only when told to.
export GLIBC_TUNABLES=glibc.rtld.execstack=2
