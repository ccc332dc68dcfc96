/* Questions of one MAD each, asked with the calls that the stock tools use, and sweeps of counters. */
#include "worker.h"

enum { SWEEP_WINDOW = 16, SERIAL_TRIES = 3 };

static bool resolve(const struct question *question, ib_portid_t *to, struct answer *answer)
{
	char text[ADDRESS_SIZE];
	memcpy(text, question->address, sizeof text);
	if (lib.ib_resolve_portid_str_via(to, text, question->is_route ? IB_DEST_DRPATH : IB_DEST_LID, NULL, port.smi) < 0)
		set_failed(answer, errno);
	return !answer->header.has_failed;
}

static void finish(struct answer *answer, bool has_succeeded, const void *data, size_t size)
{
	if (has_succeeded)
		set_data(answer, data, size);
	else
		set_failed(answer, errno);
}

ib_portid_t *subnet_manager(struct answer *answer)
{
	static ib_portid_t sm;
	if (!sm.lid && lib.ib_resolve_smlid_via(&sm, 0, port.smi) < 0)
		set_failed(answer, errno);
	return answer->header.has_failed ? NULL : &sm;
}

static const struct local_port *local_port(struct answer *answer)
{
	static struct local_port local;
	ib_portid_t self = { 0 }, *sm = subnet_manager(answer);
	int number = 0;
	if (sm && !local.lid) {
		if (lib.ib_resolve_self_via(&self, &number, &local.gid, port.smi) < 0)
			set_failed(answer, errno);
		local.lid = self.lid, local.number = number, local.sm_lid = sm->lid, local.sm_sl = sm->sl;
	}
	return answer->header.has_failed ? NULL : &local;
}

void query_local_port(const struct question *question, struct answer *answer)
{
	const struct local_port *local = local_port(answer);
	(void)question;
	if (local)
		set_data(answer, local, sizeof *local);
}

void query_smp(const struct question *question, struct answer *answer)
{
	uint8_t data[IB_SMP_DATA_SIZE] = { 0 };
	ib_portid_t to = { 0 };
	int status = 0;
	if (!resolve(question, &to, answer))
		return;
	finish(answer, lib.smp_query_status_via(data, &to, question->attribute, question->modifier, 0, &status, port.smi), data, sizeof data);
	answer->header.status = status;
}

void query_counters(const struct question *question, struct answer *answer)
{
	uint8_t data[IB_MAD_SIZE] = { 0 };
	ib_portid_t to = { 0 };
	if (resolve(question, &to, answer))
		finish(answer, lib.pma_query_via(data, &to, question->modifier, 0, question->attribute, port.gsi), data, ATTRIBUTE_SIZE);
}

void query_path_record(const struct question *question, struct answer *answer)
{
	uint8_t record[IB_MAD_SIZE] = { 0 };
	const struct local_port *local = local_port(answer);
	uint64_t guid = htobe64(question->guid);
	ibmad_gid_t from, to;
	if (!local)
		return;
	memcpy(from, local->gid, sizeof from);
	memcpy(to, local->gid, sizeof to - sizeof guid);
	memcpy(to + sizeof to - sizeof guid, &guid, sizeof guid);
	finish(answer, lib.ib_path_query_via(port.gsi, from, to, subnet_manager(answer), record) >= 0, record, IB_SA_PR_RECSZ);
}

void query_node_record(const struct question *question, struct answer *answer)
{
	uint8_t record[IB_MAD_SIZE] = { 0 };
	ib_portid_t *sm = subnet_manager(answer);
	if (sm)
		finish(answer, lib.ib_node_query_via(port.gsi, question->guid, sm, record) >= 0, record, IB_SA_NR_RECSZ);
}

/* The C library gives up after one lost packet, which would make the two sweeps differ. */
static void sweep_serially(const struct question *question, struct swept_port *ports)
{
	for (size_t i = 0; i < question->port_count; i++)
		for (int tries = 0; ports[i].has_failed && tries < SERIAL_TRIES; tries++) {
			uint8_t data[IB_MAD_SIZE] = { 0 };
			ib_portid_t to = { .lid = question->ports[i].lid };
			if (lib.pma_query_via(data, &to, question->ports[i].number, 0, question->attribute, port.gsi)) {
				ports[i].has_failed = false;
				memcpy(ports[i].counters, data, ATTRIBUTE_SIZE);
			}
			keep_alive();
		}
}

static void sweep_with_queue(const struct question *question, struct swept_port *ports)
{
	struct madx_queue *queue = lib.madx_queue_open(port.gsi);
	lib.madx_queue_set(queue, MADX_WINDOW, SWEEP_WINDOW);
	/* A request that is refused has no reply, and so stays failed. */
	for (size_t i = 0; i < question->port_count; i++)
		lib.madx_queue_pma(queue, &(ib_portid_t){ .lid = question->ports[i].lid }, question->ports[i].number, question->attribute, i);
	for (size_t replies = 0; replies < question->port_count; replies++) {
		struct madx_reply *reply = lib.madx_queue_next(queue, -1);
		if (!reply)
			break;
		if (!reply->error && reply->size >= ATTRIBUTE_SIZE && reply->tag < question->port_count) {
			ports[reply->tag].has_failed = false;
			memcpy(ports[reply->tag].counters, reply->data, ATTRIBUTE_SIZE);
		}
		lib.madx_reply_free(reply);
		keep_alive();
	}
	lib.madx_queue_close(queue);
}

void sweep_ports(const struct question *question, struct answer *answer)
{
	struct swept_port ports[SWEEP_BATCH];
	for (size_t i = 0; i < question->port_count; i++)
		ports[i] = (struct swept_port){ .has_failed = true };
	(lib.madx_queue_open ? sweep_with_queue : sweep_serially)(question, ports);
	set_data(answer, ports, question->port_count * sizeof *ports);
	for (size_t i = 0; i < question->port_count; i++)
		answer->header.record_count += !ports[i].has_failed;
}
