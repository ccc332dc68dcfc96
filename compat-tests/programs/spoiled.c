/*
 * Linked with our static library, this makes a libibmad.so.5 with the one fault that $SPOIL names.
 * beds/check.py first puts "real_" before the name of each function that is wrapped here.
 */
#define _GNU_SOURCE
#include <infiniband/madx.h>
#include <signal.h>
#include <stdbool.h>

#define REAL(name) ({ extern __typeof__(name) real_##name; real_##name; })

static bool spoils(const char *fault)
{
	return !strcmp(getenv("SPOIL") ?: "", fault);
}

__attribute__((constructor)) static void on_load(void)
{
	if (spoils("crash on load"))
		raise(SIGSEGV);
}

struct ibmad_port *mad_rpc_open_port(char *device, int number, int *classes, int count)
{
	return spoils("open") ? NULL : REAL(mad_rpc_open_port)(device, number, classes, count);
}

int ib_resolve_self_via(ib_portid_t *self, int *number, ibmad_gid_t *gid, const struct ibmad_port *port)
{
	int result = REAL(ib_resolve_self_via)(self, number, gid, port);
	*number += spoils("local port");
	return result;
}

uint8_t *smp_query_status_via(void *data, ib_portid_t *to, unsigned attribute, unsigned modifier, unsigned timeout, int *status,
			      const struct ibmad_port *port)
{
	uint8_t *result = REAL(smp_query_status_via)(data, to, attribute, modifier, timeout, status, port);
	if (result && spoils("route") && to->drpath.cnt == 3 && attribute == IB_ATTR_NODE_INFO)
		result[19] ^= 1;
	if (result && spoils("bit from a switch") && attribute == IB_ATTR_NODE_INFO && result[2] == IB_NODE_SWITCH)
		result[19] ^= 1;
	if (result && spoils("description") && to->drpath.cnt == 4 && attribute == IB_ATTR_NODE_DESC)
		result[0] ^= 1;
	if (result && spoils("key") && to->lid && attribute == IB_ATTR_PORT_INFO)
		mad_set_field64(result, 0, IB_PORT_MKEY_F, smp_mkey_get(port));
	return result;
}

uint8_t *pma_query_via(void *data, ib_portid_t *to, int number, unsigned timeout, unsigned attribute, const struct ibmad_port *port)
{
	if (spoils("never gets counters")) {
		errno = ETIMEDOUT;
		return NULL;
	}
	uint8_t *result = REAL(pma_query_via)(data, to, number, timeout, attribute, port);
	/* The counter moves with every question, so this fault must not hide in that. */
	if (result && spoils("moving counter") && attribute == IB_GSI_PORT_COUNTERS_EXT)
		mad_set_field64(result, 0, IB_PC_EXT_RCV_BYTES_F, 2 * mad_get_field64(result, 0, IB_PC_EXT_RCV_BYTES_F));
	return spoils("invents an answer") ? data : result;
}

void mad_dump_switchinfo(char *text, int size, void *data, int data_size)
{
	REAL(mad_dump_switchinfo)(text, size, data, data_size);
	if (spoils("text"))
		text[strcspn(text, "\n") - 1] ^= 1;
}

uint32_t mad_get_field(void *data, int offset, enum MAD_FIELDS field)
{
	return REAL(mad_get_field)(data, offset, field) + (field == IB_PC_LINK_DOWNED_F && spoils("field"));
}

int ib_node_query_via(const struct ibmad_port *port, uint64_t guid, ib_portid_t *sm, void *record)
{
	if (spoils("crash"))
		raise(SIGSEGV);
	if (spoils("exit"))
		exit(0);
	while (spoils("hang"))
		pause();
	return REAL(ib_node_query_via)(port, guid, sm, record);
}

int madx_queue_pma(struct madx_queue *queue, const ib_portid_t *to, int number, unsigned attribute, uint64_t tag)
{
	if (spoils("loses a request") && tag == 5)
		return 0;
	return REAL(madx_queue_pma)(queue, to, number, attribute, tag ^ spoils("swaps replies"));
}

struct madx_reply *madx_sa_table(struct ibmad_port *port, const ib_portid_t *sa, unsigned attribute, uint64_t mask, const void *query,
				 size_t size, uint64_t key)
{
	struct madx_reply *reply = REAL(madx_sa_table)(port, sa, attribute, mask, query, size, key);
	if (reply && reply->record_count && spoils("drops a record"))
		reply->record_count--;
	if (reply && reply->record_count > 2 && spoils("last segment"))
		((uint8_t *)reply->data)[reply->size - reply->record_size + 20] ^= 1;
	return reply;
}
