/*
 * Part of libibmad.a alone, whose calls of dlsym the linker sends here. dlsym cannot see into a
 * static libibumad, and stable Rust has no weak references.
 */
#include <string.h>

int umad_get_smi_gsi_pair_by_ca_name(void) __attribute__((weak));
void *__real_dlsym(void *handle, const char *name);

void *__wrap_dlsym(void *handle, const char *name)
{
	if (umad_get_smi_gsi_pair_by_ca_name && !strcmp(name, "umad_get_smi_gsi_pair_by_ca_name"))
		return (void *)umad_get_smi_gsi_pair_by_ca_name;
	return __real_dlsym(handle, name);
}
