/* Every call of mad.h that sends a request. With no `port`, the deprecated twin of each is used. */
#include "runner.h"

#include <infiniband/mad.h>
#include <infiniband/umad.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

enum { ATTRIBUTE = 0x12, CC_INFO = 0x11 };

static uint64_t last_tid;

#define IS(name) option_is(line, "function", name)

static struct result with_data(const void *returned, const uint8_t *data, size_t size)
{
	return returned ? (struct result){ true, data[size / 2], digest(data, size) } : (struct result){ false, 0, 0 };
}

/* Every byte of a reply's data is the stamp, so the low byte of a LID that was read from it is too. */
static struct result with_lid(int returned, int lid)
{
	return returned < 0 ? (struct result){ false, 0, 0 } : (struct result){ true, lid & 0xff, lid };
}

static int class_of(const char *line) { return number_option(line, "class", IB_VENDOR_OPENIB_SYSSTAT_CLASS); }
static int timeout_of(const char *line) { return number_option(line, "timeout", 0); }

static int method_of(const char *line)
{
	static const struct {
		const char *name;
		int number;
	} methods[] = { { "set", IB_MAD_METHOD_SET }, { "send", IB_MAD_METHOD_SEND }, { "trap", IB_MAD_METHOD_TRAP },
			{ "table", IB_MAD_METHOD_GET_TABLE }, { "delete", IB_MAD_METHOD_DELETE } };
	for (size_t i = 0; i < sizeof methods / sizeof *methods; i++)
		if (option_is(line, "method", methods[i].name))
			return methods[i].number;
	return IB_MAD_METHOD_GET;
}

/* ibping asks for attribute 0 of its class. */
static int attribute_of(const char *line)
{
	return class_of(line) == IB_VENDOR_OPENIB_PING_CLASS ? 0 : number_option(line, "attribute", ATTRIBUTE);
}

/* LID 0 stands for a directed route. */
static ib_portid_t address_of(const char *line)
{
	int lid = number_option(line, "lid", 5);
	return lid ? (ib_portid_t){ .lid = lid } : (ib_portid_t){ .drpath = { 2, { 0, 1, 3 }, 0xffff, 0xffff } };
}

/* With "tid=kept" the program passes the TID that its last call wrote back, as one that reuses a struct does. */
static uint64_t tid_of(const char *line) { return option_is(line, "tid", "kept") ? last_tid : 0; }

static ib_rpc_t rpc_of(const char *line, ib_portid_t *to)
{
	int class = class_of(line);
	int offset = class == IB_SA_CLASS ? IB_SA_DATA_OFFS : mad_is_vendor_range2(class) ? IB_VENDOR_RANGE2_DATA_OFFS : IB_SMP_DATA_OFFS;
	if (class != IB_SMI_CLASS)
		to->qp = 1, to->qkey = IB_DEFAULT_QP1_QKEY;
	return (ib_rpc_t){ class, method_of(line), { attribute_of(line), 1 }, .dataoffs = offset, .datasz = class == IB_SMI_CLASS ? 64 : MAD_BYTES - offset,
			   .trid = tid_of(line), .timeout = timeout_of(line), .oui = IB_OPENIB_OUI };
}

static struct result call_rpc(const char *line, ib_portid_t *to, uint8_t *data, bool is_rmpp)
{
	ib_rpc_t rpc = rpc_of(line, to);
	ib_rmpp_hdr_t rmpp = { 0 };
	void *returned = is_rmpp ? (port ? mad_rpc_rmpp(port, &rpc, to, &rmpp, data) : madrpc_rmpp(&rpc, to, &rmpp, data)) :
				   (port ? mad_rpc(port, &rpc, to, data, data) : madrpc(&rpc, to, data, data));
	last_tid = rpc.trid;
	return with_data(returned, data, rpc.datasz);
}

static struct result call_vendor(const char *line, ib_portid_t *to, uint8_t *data)
{
	ib_vendor_call_t call = { method_of(line), class_of(line), attribute_of(line), .oui = IB_OPENIB_OUI, .timeout = timeout_of(line) };
	return with_data(port ? ib_vendor_call_via(data, to, &call, port) : ib_vendor_call(data, to, &call), data, IB_VENDOR_RANGE2_DATA_SIZE);
}

static struct result call_resolver(const char *line, ib_portid_t *sm)
{
	ib_portid_t found = { 0 };
	ibmad_gid_t gid = { 0xfe, 0x80, [15] = 9 };
	uint8_t record[IB_SA_DATA_SIZE] = { 0 };
	int timeout = timeout_of(line), number, returned;
	if (IS("ib_path_query"))
		found.lid = returned = port ? ib_path_query_via(port, gid, gid, sm, record) : ib_path_query(gid, gid, sm, record);
	else if (IS("ib_node_query"))
		returned = ib_node_query_via(port, 9, sm, record), found.lid = record[1];
	else if (IS("ib_resolve_smlid"))
		returned = port ? ib_resolve_smlid_via(&found, timeout, port) : ib_resolve_smlid(&found, timeout);
	else if (IS("ib_resolve_self"))
		returned = port ? ib_resolve_self_via(&found, &number, &gid, port) : ib_resolve_self(&found, &number, &gid);
	else if (IS("ib_resolve_guid"))
		returned = ib_resolve_guid_via(&found, &(uint64_t){ 9 }, sm, timeout, port);
	else if (IS("ib_resolve_gid"))
		returned = ib_resolve_gid_via(&found, gid, sm, timeout, port);
	else if (IS("ib_resolve_portid_str"))
		returned = port ? ib_resolve_portid_str_via(&found, "0x9", IB_DEST_GUID, NULL, port) :
				  ib_resolve_portid_str(&found, "0x9", IB_DEST_GUID, NULL);
	else
		abort();
	return with_lid(returned, found.lid);
}

struct result make_call(const char *line)
{
	uint8_t data[1024] = { 0 };
	ib_portid_t to = address_of(line);
	int timeout = timeout_of(line), status;
	if (IS("smp_query"))
		return with_data(port ? smp_query_via(data, &to, IB_ATTR_PORT_INFO, 1, timeout, port) :
					smp_query(data, &to, IB_ATTR_PORT_INFO, 1, timeout), data, 64);
	if (IS("smp_set"))
		return with_data(port ? smp_set_via(data, &to, IB_ATTR_PORT_INFO, 1, timeout, port) :
					smp_set(data, &to, IB_ATTR_PORT_INFO, 1, timeout), data, 64);
	if (IS("smp_query_status"))
		return with_data(smp_query_status_via(data, &to, IB_ATTR_NODE_INFO, 0, timeout, &status, port), data, 64);
	if (IS("smp_set_status"))
		return with_data(smp_set_status_via(data, &to, IB_ATTR_SWITCH_INFO, 0, timeout, &status, port), data, 64);
	if (IS("pma_query"))
		return with_data(pma_query_via(data, &to, 1, timeout, IB_GSI_PORT_COUNTERS, port), data, IB_PC_DATA_SZ);
	if (IS("performance_reset"))
		return with_data(performance_reset_via(data, &to, 1, 0, timeout, IB_GSI_PORT_COUNTERS, port), data, IB_PC_DATA_SZ);
	if (IS("cc_query_status"))
		return with_data(cc_query_status_via(data, &to, CC_INFO, 0, timeout, &status, port, 1), data, IB_CC_DATA_SZ);
	if (IS("cc_config_status"))
		return with_data(cc_config_status_via(data, data, &to, CC_INFO, 0, timeout, &status, port, 1), data, IB_CC_DATA_SZ);
	if (IS("bm_call"))
		return with_data(bm_call_via(data, &to, &(ib_bm_call_t){ method_of(line), ATTRIBUTE, 0, timeout, 1 }, port), data, IB_BM_DATA_SZ);
	if (IS("sa_call")) {
		ib_sa_call_t call = { IB_SA_ATTR_NODERECORD, .method = method_of(line), .trid = tid_of(line) };
		return with_data(port ? sa_rpc_call(port, data, &to, &call, timeout) : sa_call(data, &to, &call, timeout), data, IB_SA_DATA_SIZE);
	}
	if (IS("ib_vendor_call"))
		return call_vendor(line, &to, data);
	if (IS("mad_rpc") || IS("mad_rpc_rmpp"))
		return call_rpc(line, &to, data, IS("mad_rpc_rmpp"));
	return call_resolver(line, &to);
}

/* Sends a request whose reply the program will read itself: by mad_send_via, or with "by=umad" by libibumad. */
struct result make_send(const char *line)
{
	uint8_t data[MAD_BYTES] = { 0 };
	uint64_t umad[(64 + MAD_BYTES) / 8] = { 0 };
	ib_portid_t to = address_of(line);
	ib_rpc_t rpc = rpc_of(line, &to);
	int returned;
	if (option_is(line, "by", "umad")) {
		int agent = port ? mad_rpc_class_agent(port, rpc.mgtclass) : mad_class_agent(rpc.mgtclass);
		returned = umad_send(descriptor_of_port(), agent, umad, mad_build_pkt(umad, &rpc, &to, NULL, data), rpc.timeout ?: 1000, 0);
	} else {
		returned = port ? mad_send_via(&rpc, &to, NULL, data, port) : mad_send(&rpc, &to, NULL, data);
	}
	last_tid = rpc.trid;
	state->reply = (struct awaited){ returned >= 0, rpc.mgtclass, rpc.trid };
	return (struct result){ returned >= 0, 0, 0 };
}
