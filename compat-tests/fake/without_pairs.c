/* Hides the pairs of a newer libibumad behind the fake: dlsym stops here, and returns null. */
#ifdef WITHOUT_PAIRS
static int (*nothing(void))(void) { return 0; }

int umad_get_smi_gsi_pair_by_ca_name(void) __attribute__((ifunc("nothing")));
#endif
