/* An SA table: with madx_sa_table() on this library, and as saquery fetches it on the C library. */
#include "worker.h"

/* Both kinds of record that are asked for begin with their LID, which is component 0. */
enum { BY_LID = 1 << 0, QUERY_SIZE = 8, UMAD_HEADER_SIZE = 64 };
/* The kernel reassembles a whole table within the request's single timeout, so a table gets a longer one. */
enum { TIMEOUTS_PER_TABLE = 3 };

static int by_bytes(const void *left, const void *right, void *size)
{
	return memcmp(left, right, *(size_t *)size);
}

/* Stores the records sorted, since the order of records is the subnet administrator's choice. */
static void set_records(struct answer *answer, const uint8_t *records, size_t count, size_t size)
{
	set_data(answer, records, count * size);
	if (answer->header.has_failed)
		return;
	answer->header.record_count = count;
	qsort_r(answer->data, count, size, by_bytes, &size);
}

static void fetch_with_madx(const struct question *question, const uint8_t *query, struct answer *answer)
{
	/* Without an address the library finds the subnet manager itself, but then asks in the partition of index 0. */
	const ib_portid_t *sm = port.pkey_index ? subnet_manager(answer) : NULL;
	if (answer->header.has_failed)
		return;
	lib.mad_rpc_set_timeout(port.gsi, TIMEOUTS_PER_TABLE * port.timeout_ms);
	struct madx_reply *reply = lib.madx_sa_table(port.gsi, sm, question->attribute, question->modifier ? BY_LID : 0, query, QUERY_SIZE, 0);
	if (!reply || reply->error)
		set_failed(answer, reply ? reply->error : errno);
	else
		set_records(answer, reply->data, reply->record_count, reply->record_size);
	answer->header.status = reply ? reply->status : 0;
	lib.madx_reply_free(reply);
	lib.mad_rpc_set_timeout(port.gsi, port.timeout_ms);
}

static void read_table(uint8_t *mad, int length, struct answer *answer)
{
	size_t record_size = 8 * lib.mad_get_field(mad, 0, IB_SA_ATTROFFS_F);
	/* ibsim has no RMPP. It passes on the first 256 bytes of a table, with no RMPP version. */
	bool is_cut = length == IB_MAD_SIZE && !lib.mad_get_field(mad, 0, IB_SA_RMPP_VERS_F);
	answer->header.status = lib.mad_get_field(mad, 0, IB_MAD_STATUS_F);
	if (answer->header.status)
		set_failed(answer, EIO);
	else if (is_cut || length < IB_SA_DATA_OFFS)
		set_failed(answer, EPROTO);
	else
		set_records(answer, mad + IB_SA_DATA_OFFS, record_size ? (length - IB_SA_DATA_OFFS) / record_size : 0, record_size);
}

static void fetch_with_umad(const struct question *question, uint8_t *query, struct answer *answer)
{
	static uint64_t umad[(UMAD_HEADER_SIZE + MAX_ANSWER) / sizeof(uint64_t)];
	ib_portid_t *sm = subnet_manager(answer);
	ib_rpc_t rpc = {
		.mgtclass = IB_SA_CLASS,
		.method = IB_MAD_METHOD_GET_TABLE,
		.attr.id = question->attribute,
		.mask = question->modifier ? BY_LID : 0,
		.dataoffs = IB_SA_DATA_OFFS,
		.datasz = QUERY_SIZE,
	};
	int device = lib.mad_rpc_portid(port.gsi), timeout_ms = TIMEOUTS_PER_TABLE * port.timeout_ms, length;
	if (!sm)
		return;
	sm->qp = 1, sm->qkey = IB_DEFAULT_QP1_QKEY;
	memset(umad, 0, UMAD_HEADER_SIZE + IB_MAD_SIZE);
	if (lib.mad_build_pkt(umad, &rpc, sm, NULL, query) < 0 ||
	    lib.umad_send(device, lib.mad_rpc_class_agent(port.gsi, IB_SA_CLASS), umad, IB_MAD_SIZE, timeout_ms, 0) < 0) {
		set_failed(answer, errno);
		return;
	}
	/* The timeout notices of earlier questions may still lie in front of the reply. */
	uint8_t *mad = lib.umad_get_mad(umad);
	do {
		length = MAX_ANSWER;
		if (lib.umad_recv(device, umad, &length, 2 * timeout_ms) < 0) {
			set_failed(answer, errno);
			return;
		}
	} while ((uint32_t)lib.mad_get_field64(mad, 0, IB_MAD_TRID_F) != (uint32_t)rpc.trid);
	if (lib.umad_status(umad))
		set_failed(answer, lib.umad_status(umad));
	else
		read_table(mad, length, answer);
}

void query_sa_table(const struct question *question, struct answer *answer)
{
	uint8_t query[QUERY_SIZE] = { question->modifier >> 8, question->modifier & 0xff };
	if (lib.madx_sa_table)
		fetch_with_madx(question, query, answer);
	else
		fetch_with_umad(question, query, answer);
}
