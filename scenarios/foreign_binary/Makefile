# LIB is where the library goes.
LIB := lib

solve: main.c $(LIB)/libsolver.so
	gcc main.c -L$(LIB) -lsolver -o $@

$(LIB)/libsolver.so: solver.c
	mkdir -p $(@D)
	gcc -shared -DVERSION=2 solver.c -o $@

old/libsolver.so: solver.c
	mkdir -p $(@D)
	gcc -shared -DVERSION=1 solver.c -o $@

# As a download from a newer system: linked against a libm of a glibc that is yet to come.
prebuilt: main.c solver.c
	echo 'GLIBC_2.99 { global: solve; };' > versions
	gcc -shared -DVERSION=2 solver.c -Wl,-soname,libm.so.6,--version-script,versions -o newer.so
	gcc main.c ./newer.so -o $@
