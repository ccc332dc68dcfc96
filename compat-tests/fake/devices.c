/* What libibumad reads from sysfs, and its accessors. */
#include "internal.h"

#include <stdio.h>
#include <string.h>

enum { PORT_DOWN = 1, PORT_ACTIVE = 4, LINK_POLLING = 2, LINK_UP = 5 };

static const char *or_default(const char *name) { return name ?: fake.default_adapter ? "rxe1" : "rxe0"; }

int lid_of(const char *name, int number)
{
	if (number < 0 || number > 1 || fake.layout == NO_DEVICE)
		return 0;
	name = or_default(name);
	return !strcmp(name, "rxe0") || !strcmp(name, "smi0") ? 1 : !strcmp(name, "rxe1") ? 2 : 0;
}

int umad_get_port(const char *name, int number, umad_port_t *port)
{
	static uint16_t infiniband_pkeys[] = { 0xffff }, omni_path_pkeys[] = { 0x8001, 0x7fff, 0xffff };
	/* The real one reads files. */
	pthread_testcancel();
	int lid = lid_of(name, number);
	if (!lid)
		return -ENODEV;
	const struct fake_adapter *adapter = &fake.adapters[lid - 1];
	bool is_omni_path = adapter->link == FAKE_OMNI_PATH;
	*port = (umad_port_t){ .portnum = 1, .base_lid = lid, .sm_lid = fake.knows_no_sm ? 0 : adapter->sm_lid ?: 2, .sm_sl = adapter->sm_sl,
			       .state = adapter->is_down ? PORT_DOWN : PORT_ACTIVE, .phys_state = adapter->is_down ? LINK_POLLING : LINK_UP,
			       .gid_prefix = htobe64(adapter->gid_prefix), .port_guid = htobe64(0xfffe000000ULL | lid),
			       .pkeys_size = is_omni_path ? 3 : 1, .pkeys = is_omni_path ? omni_path_pkeys : infiniband_pkeys };
	strcpy(port->link_layer, adapter->link == FAKE_ETHERNET ? "Ethernet" : "InfiniBand");
	strcpy(port->ca_name, or_default(name));
	return 0;
}

int umad_get_cas_names(char names[][UMAD_CA_NAME_LEN], int most)
{
	for (int i = 0; i < 2 && i < most; i++)
		sprintf(names[i], "rxe%d", i);
	return most < 2 ? most : 2;
}

int umad_release_port(umad_port_t *port) { return port ? 0 : -ENODEV; }

#ifndef WITHOUT_PAIRS
struct pair {
	char smi[20];
	uint32_t smi_port;
	char gsi[20];
	uint32_t gsi_port;
};

int umad_get_smi_gsi_pair_by_ca_name(const char *name, uint8_t number, struct pair *pair, unsigned needs_smi)
{
	*pair = (struct pair){ .smi_port = 0 };
	if (fake.layout == NO_DEVICE || (fake.layout == GSI_ONLY && needs_smi))
		return 0;
	if (!lid_of(name, number))
		return -ENODEV;
	strcpy(pair->gsi, or_default(name));
	pair->gsi_port = 1;
	if (fake.layout != GSI_ONLY) {
		strcpy(pair->smi, fake.layout == SPLIT_DEVICES ? "smi0" : pair->gsi);
		pair->smi_port = 1;
	}
	return 0;
}
#endif

int umad_init(void) { return 0; }
size_t umad_size(void) { return fake.short_header ? 56 : 64; }
void *umad_get_mad(void *umad) { return (char *)umad + umad_size(); }
int umad_get_pkey(void *umad) { return fake.short_header ? 0 : ((ib_user_mad_t *)umad)->addr.pkey_index; }

int umad_set_pkey(void *umad, int index)
{
	if (!fake.short_header)
		((ib_user_mad_t *)umad)->addr.pkey_index = index;
	return 0;
}
