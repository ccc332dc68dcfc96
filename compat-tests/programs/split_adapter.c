/* This library is preloaded in the guest. It makes $SMI_DEVICE and $GSI_DEVICE pass for the two devices of one adapter. */
#include <stdint.h>
#include <stdio.h>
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
	*pair = (struct device_pair){ .smi_port = 1, .gsi_port = 1 };
	snprintf(pair->smi_name, sizeof pair->smi_name, "%s", getenv("SMI_DEVICE"));
	snprintf(pair->gsi_name, sizeof pair->gsi_name, "%s", getenv("GSI_DEVICE"));
	return 0;
}
