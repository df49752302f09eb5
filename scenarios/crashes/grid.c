/* Keeps its work array on the stack, as Fortran compilers do with automatic arrays. */
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **words) {
    long cells = atol(words[1]), sum = 0;
    long grid[cells];
    for (long i = cells - 1; i >= 0; i--) grid[i] = 1;
    for (long i = 0; i < cells; i++) sum += grid[i];
    printf("%ld cells\n", sum);
}
