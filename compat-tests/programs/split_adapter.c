/* Preloaded in the guest: vib1 and vib0 pass for the two devices of one adapter, or with $NO_SMI vib0 for a virtual function. */
#include <stdint.h>
#include <stdlib.h>

struct device_pair {
	char smi_name[20];
	uint32_t smi_port;
	char gsi_name[20];
	uint32_t gsi_port;
};

int umad_get_smi_gsi_pair_by_ca_name(const char *device, uint8_t port, struct device_pair *pair, unsigned needs_smi)
{
	(void)device, (void)port, (void)needs_smi;
	*pair = getenv("NO_SMI") ? (struct device_pair){ "", 0, "vib0", 1 } : (struct device_pair){ "vib1", 1, "vib0", 1 };
	return 0;
}
