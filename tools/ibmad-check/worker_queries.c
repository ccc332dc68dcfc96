/* Questions of one MAD each, asked with the calls that the stock tools use, and sweeps of counters. */
#include "worker.h"

enum { SWEEP_WINDOW = 16 };

static bool resolve(const struct question *question, ib_portid_t *to, struct answer *answer)
{
	char text[ADDRESS_SIZE];
	memcpy(text, question->address, sizeof text);
	if (lib.ib_resolve_portid_str_via(to, text, question->is_route ? IB_DEST_DRPATH : IB_DEST_LID, NULL, port.smi) < 0)
		set_failed(answer, errno);
	to->pkey_idx = question->task == SMP ? 0 : port.pkey_index;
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
	sm.pkey_idx = port.pkey_index;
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

static void set_counters(struct swept_port *swept, const uint8_t *counters)
{
	swept->header = (struct answer_header){ .size = ATTRIBUTE_SIZE };
	memcpy(swept->counters, counters, ATTRIBUTE_SIZE);
}

static ib_portid_t swept_address(const struct question *question, size_t index)
{
	return (ib_portid_t){ .lid = question->ports[index].lid, .pkey_idx = port.pkey_index };
}

static void sweep_serially(const struct question *question, struct swept_port *ports)
{
	for (size_t i = 0; i < question->port_count; i++) {
		uint8_t data[IB_MAD_SIZE] = { 0 };
		ib_portid_t to = swept_address(question, i);
		double began = seconds_now();
		if (lib.pma_query_via(data, &to, question->ports[i].number, 0, question->attribute, port.gsi))
			set_counters(&ports[i], data);
		else
			ports[i].header.error = errno;
		finish_header(&ports[i].header, began);
		keep_alive();
	}
}

static void take_reply(struct swept_port *swept, const struct madx_reply *reply)
{
	if (!reply->error && reply->size >= ATTRIBUTE_SIZE)
		set_counters(swept, reply->data);
	else
		swept->header.error = reply->error ?: EMSGSIZE;
	/* The queue always names a timeout in `error`, so the time that the reply took does not matter. */
	finish_header(&swept->header, seconds_now());
}

static void sweep_with_queue(const struct question *question, struct swept_port *ports)
{
	struct madx_queue *queue = lib.madx_queue_open(port.gsi);
	lib.madx_queue_set(queue, MADX_WINDOW, SWEEP_WINDOW);
	for (size_t i = 0; i < question->port_count; i++) {
		ib_portid_t to = swept_address(question, i);
		if (lib.madx_queue_pma(queue, &to, question->ports[i].number, question->attribute, i) < 0)
			ports[i].header.error = errno;
	}
	for (size_t replies = 0; replies < question->port_count; replies++) {
		struct madx_reply *reply = lib.madx_queue_next(queue, -1);
		if (!reply)
			break;
		if (reply->tag < question->port_count)
			take_reply(&ports[reply->tag], reply);
		lib.madx_reply_free(reply);
		keep_alive();
	}
	lib.madx_queue_close(queue);
}

void sweep_ports(const struct question *question, struct answer *answer)
{
	struct swept_port ports[SWEEP_BATCH];
	/* A request that the queue forgets keeps this error. That is the queue's fault, and so does not count as lost. */
	for (size_t i = 0; i < question->port_count; i++)
		ports[i] = (struct swept_port){ .header = { .has_failed = true, .error = ENODATA } };
	(lib.madx_queue_open ? sweep_with_queue : sweep_serially)(question, ports);
	set_data(answer, ports, question->port_count * sizeof *ports);
}
