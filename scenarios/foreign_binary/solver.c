/* A library. Its first version has no solve(). */
#if VERSION >= 2
int solve(void) { return 42; }
#endif
int version(void) { return VERSION; }
