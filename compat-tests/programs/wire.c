/* Makes every call that sends, with each outcome, and prints what it puts on the wire, what it returns and which arguments it changes. */
#include "probe.h"

#include "fake_umad.h"

enum outcome { GOOD, STATUS, BOUNCE, SILENCE, REDIRECT, REFUSED };
static const char *const outcome_names[] = { "good", "status", "bounce", "silence", "redirect", "refused" };
static int classes[] = { 0x01, 0x81, 0x03, 0x04, 0x05, 0x06, 0x0a, 0x21, 0x32 };

static enum outcome outcome;
static int sends_in_case, timeout_base;
static uint64_t reply_seed, last_tid, chosen_tid;
static struct ibmad_port *port;

/* The arguments of the call under test. */
static ib_portid_t to, sm;
static ib_rpc_cc_t rpc;
static ib_rmpp_hdr_t rmpp;
static uint8_t data[320], other[320];
static int rstatus;

static void show_address(const char *key, const ib_portid_t *address)
{
	printf("%s lid %d grh %d qp %u qkey %x sl %d pkey %u\n", key, address->lid, address->grh_present, address->qp, address->qkey,
	       address->sl, address->pkey_idx);
	show_bytes(key, &address->drpath, sizeof address->drpath);
	show_bytes(key, address->gid, 16);
}

static bool show_packet(const struct fake_packet *sent)
{
	uint8_t mad[256];
	memcpy(mad, sent->mad, 256);
	last_tid = (uint32_t)mad_get_field64(mad, 0, IB_MAD_TRID_F);
	if (last_tid != (uint32_t)chosen_tid)
		mad_set_field64(mad, 0, IB_MAD_TRID_F, 0);
	printf("send agent %d length %d retries %d\n", sent->agent, sent->length, sent->retries);
	printf("timeout %d\n", sent->timeout_ms);
	show_bytes("addr", &sent->addr, sizeof sent->addr);
	show_bytes("mad", mad, 256);
	return true;
}

static void answer(const struct fake_packet *request)
{
	uint8_t mad[256];
	uint64_t arguments_state = random_state;
	bool is_first = !sends_in_case++;
	if (outcome == BOUNCE)
		fake_bounce(request);
	if (outcome == BOUNCE || outcome == SILENCE || request->mad[3] == IB_MAD_METHOD_SEND || request->mad[3] & 0x80)
		return;
	random_state = reply_seed++;
	fake_response(request, mad, outcome == STATUS ? (below(2) ? 0x1c : 0x301) : outcome == REDIRECT && is_first ? 2 : 0);
	scramble(mad + 24, 232);
	mad[24] = below(4) > 0;
	mad[25] = 0;
	/* These bytes give a PortInfo or a PathRecord valid LIDs, which differ from those of the fake's own devices. */
	mad[64 + 18] = mad[64 + 16] = mad[56 + 40] = 0x11;
	mad[64 + 28] = below(5) > 0;
	mad[64 + 29] *= mad[64 + 28];
	random_state = arguments_state;
	fake_reply(request, mad, 256, 0);
}

static ib_portid_t any_address(void)
{
	ib_portid_t address = { .lid = below(6) ? 3 + below(0xbff0) : 0, .grh_present = !below(3), .sl = below(16), .pkey_idx = below(3) };
	address.qp = below(2) * below(9);
	address.qkey = below(2) * below(0xffff);
	scramble(address.gid, 16);
	address.gid[15] |= 4;
	scramble(address.drpath.p, 64);
	address.drpath.cnt = below(2) * below(20);
	address.drpath.drslid = (uint16_t[]){ 0, 0, 0, 9, 0xffff }[below(5)];
	address.drpath.drdlid = (uint16_t[]){ 0, 0, 0, 7, 0xffff }[below(5)];
	return address;
}

static unsigned any_timeout(void) { return below(2) * (timeout_base + below(3)); }
static unsigned any_method(void) { return (unsigned[]){ 1, 2, 5, 3, 6 }[below(5)]; }

static void draw_arguments(void)
{
	to = any_address();
	sm = any_address();
	scramble(data, sizeof data);
	scramble(other, sizeof other);
	scramble(&rmpp, sizeof rmpp);
	scramble(&rpc, sizeof rpc);
	rmpp.flags &= 7;
	rpc.mgtclass = classes[below(COUNT(classes))];
	if (below(2))
		rpc.mgtclass |= IB_MAD_RPC_VERSION1;
	rpc.method = (int[]){ 1, 2, 0x12 }[below(3)];
	rpc.attr.mod &= ~1u;
	rpc.rstatus = 0;
	rpc.dataoffs = 24 + below(41);
	rpc.datasz = below(257 - rpc.dataoffs);
	rpc.timeout = any_timeout();
	/* Each outcome gets a different TID, because our library does not send a TID again while it may still be answered. */
	chosen_tid = rpc.trid = below(2) ? (random64() | 1) + 2 * outcome : 0;
	rstatus = -7;
}

static void show_result(long result, int cause)
{
	printf("result %s\n", result == (long)data ? "data" : result == (long)other ? "other" : result == -1 ? "-1" : !result ? "0" : "more");
	if (result > 0 && result < 0x10000)
		printf("number %ld\n", result);
	printf("errno %d\n", cause);
	show_address("to", &to);
	show_address("sm", &sm);
	show_bytes("data", data, sizeof data);
	show_bytes("other", other, sizeof other);
	show_bytes("rmpp", &rmpp, sizeof rmpp);
	printf("rstatus %x\nrpc.rstatus %x\nrpc.error %d\nrpc.recsz %u\n", rstatus, rpc.rstatus, rpc.error, rpc.recsz);
	printf("rpc.trid %s\n", rpc.trid == chosen_tid ? "kept" : rpc.trid == last_tid ? "sent" : "drawn");
}

static ib_sa_call_t *sa_call_arguments(void)
{
	ib_sa_call_t *call = (void *)other;
	call->method = rpc.method;
	call->trid = chosen_tid;
	return call;
}

static ib_vendor_call_t *vendor_arguments(void)
{
	ib_vendor_call_t *call = (void *)other;
	call->method = any_method();
	call->mgmt_class = (unsigned[]){ 0x0a, 0x32, 0x32, 0x04 }[below(4)];
	call->timeout = any_timeout();
	return call;
}

static ib_bm_call_t *baseboard_arguments(void)
{
	ib_bm_call_t *call = (void *)other;
	call->method = any_method();
	call->mod &= ~1u;
	call->timeout = any_timeout();
	return call;
}

static char *address_text(int kind)
{
	static char *const texts[][4] = {
		[IB_DEST_LID] = { "5", " 0x1F", "010 ", "0xc000" },
		[IB_DEST_DRPATH] = { "0", "0,1,2", "0, 1,", "" },
		[IB_DEST_GUID] = { "0x0002C90300001234", "77", " 0x2 ", "0" },
		[IB_DEST_DRSLID] = { "5,0,1", "0x10 0,3,4", "7:0", "0,0,1" },
		[IB_DEST_GID] = { "fe80::2:c903:0:1234", "FE80::1", "::1.2.3.4", "fe80" },
		{ "1", "2", "3", "4" },
	};
	return texts[kind][below(4)];
}

/* Returns a buffer that looks like a request which the port has received, for mad_respond() to answer. */
static void *received_request(void)
{
	ib_user_mad_t *umad = (void *)data;
	uint8_t *mad = umad_get_mad(umad);
	memset(umad, 0, umad_size());
	umad_set_addr(umad, 3 + below(99), rpc.mgtclass & 0x7e ? 1 : 0, rpc.mgtclass & 0x7e ? below(16) : 0, 0);
	mad[1] = rpc.mgtclass;
	mad[3] = any_method();
	mad[23] &= 0xfe;
	chosen_tid = mad_get_field64(mad, 0, IB_MAD_TRID_F);
	rpc.trid = chosen_tid;
	printf("asked class %#x method %d\n", mad[1], mad[3]);
	show_bytes("request", mad, 256);
	return umad;
}

#define RPC ((ib_rpc_t *)&rpc)
#define MAYBE(pointer) (below(4) ? pointer : NULL)
#define PROBE(name, ...) \
	for (int round = 0; round < (outcome == SILENCE ? 2 : 30); round++) { \
		CASE("%s/%s/%d", #name, outcome_names[outcome], round); \
		reply_seed = random_state = __LINE__ * 1000 + round; \
		draw_arguments(); \
		madrpc_show_errors(round % 2); \
		__attribute__((unused)) int kind = round % 6; \
		__attribute__((unused)) unsigned attribute = 0x11 + below(13), number = below(256), mask = below(3) * random64(); \
		sends_in_case = 0; \
		printf("class %#x\n", rpc.mgtclass & 0xff); \
		errno = EDOM; \
		long result = (long)name(__VA_ARGS__); \
		show_result(result, errno); \
		drain(); \
	}

static void drain(void)
{
	uint8_t umad[320];
	for (int length = 256; umad_recv(mad_rpc_portid(port), umad, &length, 0) >= 0 || umad_recv(madrpc_portid(), umad, &(int){ 256 }, 0) >= 0;)
		length = 256;
}

static void probe_calls(void)
{
	PROBE(mad_rpc, port, RPC, &to, MAYBE(data), MAYBE(other));
	PROBE(mad_rpc_rmpp, port, RPC, &to, MAYBE(&rmpp), MAYBE(data));
	PROBE(smp_query_via, data, &to, attribute, number, any_timeout(), port);
	PROBE(smp_set_via, data, &to, attribute, number, any_timeout(), port);
	PROBE(smp_query_status_via, data, &to, attribute, number, any_timeout(), MAYBE(&rstatus), port);
	PROBE(smp_set_status_via, data, &to, attribute, number, any_timeout(), MAYBE(&rstatus), port);
	PROBE(pma_query_via, data, (to.lid -= !to.lid * kind % 2, &to), number, any_timeout(), attribute, port);
	PROBE(performance_reset_via, data, (to.lid -= !to.lid * kind % 2, &to), number, mask, any_timeout(), kind % 2 ? 0x12 : 0x1d, port);
	PROBE(cc_query_status_via, data, &to, attribute, number, any_timeout(), MAYBE(&rstatus), port, rpc.cckey);
	PROBE(cc_config_status_via, data, other, &to, attribute, number, any_timeout(), MAYBE(&rstatus), port, rpc.cckey);
	PROBE(sa_rpc_call, port, data, &to, sa_call_arguments(), any_timeout());
	PROBE(ib_path_query_via, port, to.gid, sm.gid, &sm, data);
	PROBE(ib_node_query_via, port, rpc.mask, &sm, data);
	PROBE(ib_vendor_call_via, data, &to, vendor_arguments(), port);
	PROBE(bm_call_via, data, &to, baseboard_arguments(), port);
	PROBE(ib_resolve_smlid_via, &sm, 0, port);
	PROBE(ib_resolve_self_via, &to, MAYBE(&rstatus), MAYBE(&sm.gid), port);
	PROBE(ib_resolve_gid_via, &to, data, MAYBE(&sm), 0, port);
	PROBE(ib_resolve_guid_via, (memset(to.gid, 0, kind % 2 * 8), &to), MAYBE(&rpc.mask), MAYBE(&sm), 0, port);
	PROBE(ib_resolve_portid_str_via, &to, address_text(kind), kind, MAYBE(&sm), port);
	PROBE(mad_send_via, RPC, &to, MAYBE(&rmpp), MAYBE(data), port);
	PROBE(mad_respond_via, received_request(), kind % 2 ? &to : NULL, number, port);
}

static void probe_deprecated_calls(void)
{
	PROBE(madrpc, RPC, &to, data, other);
	PROBE(madrpc_rmpp, RPC, &to, &rmpp, data);
	PROBE(smp_query, data, &to, attribute, number, any_timeout());
	PROBE(smp_set, data, &to, attribute, number, any_timeout());
	PROBE(sa_call, data, &to, sa_call_arguments(), any_timeout());
	PROBE(ib_path_query, to.gid, sm.gid, &sm, data);
	PROBE(ib_vendor_call, data, &to, vendor_arguments());
	PROBE(ib_resolve_smlid, &sm, 0);
	PROBE(ib_resolve_self, &to, &rstatus, &sm.gid);
	PROBE(ib_resolve_portid_str, &to, address_text(kind), kind, MAYBE(&sm));
	PROBE(mad_send, RPC, &to, MAYBE(&rmpp), data);
	PROBE(mad_respond, received_request(), &to, number);
}

static void probe_building(void)
{
	for (int round = 0; round < 600; round++) {
		CASE("mad_build_pkt/%d", round);
		draw_arguments();
		fake.short_header = round % 5 == 0;
		rpc.trid |= 1;
		rpc.rstatus = below(0x8000);
		rpc.method = below(256);
		bool built = round % 2 ? mad_build_pkt(data, RPC, &to, MAYBE(&rmpp), MAYBE(other)) == 256 :
					 mad_encode(data, RPC, MAYBE(&to.drpath), MAYBE(other)) == data + 256;
		show_bytes("data", data, built ? sizeof data : 0);
	}
	fake.short_header = false;
}

int main(void)
{
	start_transcript();
	probe_building();
	port = mad_rpc_open_port(NULL, 0, classes, COUNT(classes));
	madrpc_init(NULL, 0, classes + 1, COUNT(classes) - 1);
	mad_register_client(classes[0], 0);
	smp_mkey_set(port, 0x1122334455667788);
	fake.tap = show_packet;
	fake.fabric = answer;
	fake.unfiltered = true;
	/* The fake sends no timeout notices, because one would race with the end of the C library's own wait. */
	fake.notice_delay_ms = -1;
	for (outcome = GOOD; outcome <= REFUSED; outcome++) {
		timeout_base = outcome == SILENCE ? 1 : 5000;
		mad_rpc_set_timeout(port, timeout_base + 4);
		madrpc_set_timeout(timeout_base + 5);
		madrpc_set_retries(outcome == SILENCE ? 1 : 3);
		fake.send_errno = outcome == REFUSED ? ENOMEM : 0;
		probe_calls();
		probe_deprecated_calls();
	}
	return 0;
}
