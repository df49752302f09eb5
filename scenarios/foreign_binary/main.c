#include <stdio.h>

int solve(void);

int main(void) { printf("answer %d\n", solve()); }
