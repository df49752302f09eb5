/* For an AMD Piledriver, gcc computes this with one instruction that later CPUs lack. */
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **words) {
    unsigned bits = strtoul(words[1], NULL, 10);
    printf("answer %u\n", bits & (bits + 1));
}
