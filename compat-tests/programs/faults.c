/* On the fake: the old calls when the kernel, the fabric or the caller misbehaves. Buffers end at guard pages. */
#include "check.h"

#include "notices.h"

static struct ibmad_port *port;
static int sends, status, length = 256;
static struct fake_packet last;
static uint8_t last_mad[256];

static bool note(const struct fake_packet *sent)
{
	last = *sent;
	last.mad = memcpy(last_mad, sent->mad, 256);
	sends++;
	return true;
}

/* Answers with `status`, and `length` bytes whose data is 0x5a. */
static void answer(const struct fake_packet *sent)
{
	uint8_t mad[1024];
	fake_response(sent, memset(mad, 0x5a, sizeof mad), status);
	memset(mad + 56, 0x5a, 200);
	fake_reply(sent, mad, length, 0);
}

/* Each family of calls that waits for a reply, with a buffer of just its size. */
enum { SMP, PMA, RESET, SA, PATH, CC, VENDOR, BASEBOARD, RPC, RMPP, FAMILIES };
static const int sizes[FAMILIES] = { 64, 192, 256, 200, 200, 192, 216, 192, 40, 40 };
static uint8_t *data;

static bool call(int family, ib_portid_t *to)
{
	ib_rpc_t rpc = { .mgtclass = IB_SA_CLASS, .method = 1, .dataoffs = 56, .datasz = 40 };
	data = guarded(sizes[family]);
	errno = EDOM;
	switch (family) {
	case SMP: return smp_query_via(data, to, 0x15, 0, 0, port);
	case PMA: return pma_query_via(data, to, 1, 0, 0x12, port);
	case RESET: return performance_reset_via(data, to, 1, 0, 0, 0x12, port);
	case SA: return sa_rpc_call(port, data, to, &(ib_sa_call_t){ .method = 1 }, 0);
	case PATH: return ib_path_query_via(port, to->gid, to->gid, to, data) >= 0;
	case CC: return cc_query_status_via(data, to, 0x11, 0, 0, NULL, port, 0);
	case VENDOR: return ib_vendor_call_via(data, to, &(ib_vendor_call_t){ .method = 1, .mgmt_class = 0x32, .attrid = 0x11 }, port);
	case BASEBOARD: return bm_call_via(data, to, &(ib_bm_call_t){ .method = 1 }, port);
	case RPC: return mad_rpc(port, &rpc, to, data, data);
	default: return mad_rpc_rmpp(port, &rpc, to, NULL, data);
	}
}

#define EACH_FAMILY for (int family = 0; sends = 0, family < FAMILIES; family++)

static void nothing_is_left(void) { FAILS(mad_receive_via(NULL, 30, port), NULL, ETIMEDOUT); }

SCENARIO(every_try_is_made_whether_notices_are_early_prompt_late_or_missing)
{
	mad_rpc_set_timeout(port, 5000);
	fake.fabric = fake_bounce;
	EACH_FAMILY CHECK(!call(family, LID(9)) && errno == ETIMEDOUT && sends == 3);
	fake.fabric = NULL;
	mad_rpc_set_timeout(port, 5);
	EACH_FAMILY CHECK(!call(family, LID(9)) && errno == ETIMEDOUT && sends == (family == RESET ? 1 : 3));
	mad_rpc_set_timeout(port, 200);
	for (int i = 0; sends = 0, i < 3; i++) {
		fake.notice_delay_ms = (int[]){ 40, 130, -1 }[i];
		CHECK(!call(PMA, LID(9)) && errno == ETIMEDOUT && sends == 3);
	}
	nothing_is_left();
}

static void answer_the_third(const struct fake_packet *sent)
{
	if (sends == 3)
		answer(sent);
}

SCENARIO(the_last_try_succeeds_with_errno_0)
{
	mad_rpc_set_timeout(port, 5);
	fake.fabric = answer_the_third;
	EACH_FAMILY {
		/* A write is repeated only for a program that asks for it. */
		mad_rpc_set_retries(port, family == RESET ? 3 : 0);
		CHECK(call(family, LID(9)) && !errno && data[39] == 0x5a);
	}
	EQUAL(counter(port, "retries"), 2 * FAMILIES);
}

static void answer_late_and_twice(const struct fake_packet *sent)
{
	fake_answer(sent, 0, sent->mad[23] % 2 ? 0 : 20000);
	fake_answer(sent, 0, 25000);
}

SCENARIO(late_and_repeated_replies_reach_no_later_call)
{
	fake = (struct fake_settings){ .fabric = answer_late_and_twice, .unfiltered = true };
	mad_rpc_set_retries(port, 1);
	for (int round = 0; round < 40; round++) {
		uint8_t *info = memset(guarded(64), round, 64);
		if (smp_query_via(info, LID(9), 0x15, round, round % 2 ? 5000 : 5, port))
			EQUAL(info[63], round);
		else
			CHECK(round % 2 == 0 && errno == ETIMEDOUT);
	}
	FAILS(receive_past_notices(30, port), NULL, ETIMEDOUT);
	CHECK(counter(port, "stale") >= 40);
}

static void answer_after_strangers(const struct fake_packet *sent)
{
	uint8_t mad[256];
	for (int stranger = 0; stranger < 3; stranger++) {
		fake_response(sent, mad, 0x1c);
		mad[23] = 2 * stranger;
		if (stranger == 0)
			mad[3] = IB_MAD_METHOD_TRAP;
		else if (stranger == 1)
			mad[1] = 0x0a, mad[3] = IB_MAD_METHOD_GET;
		else
			mad[12] ^= 0x80;
		fake_inject(sent->port, &sent->addr, mad, 256, 0);
	}
	fake_response(sent, mad, 0x1c);
	mad[1] = 0x0a;
	fake_inject(sent->port, &sent->addr, mad, 256, 0);
	/* The reply itself may come from anywhere. */
	struct fake_packet elsewhere = *sent;
	elsewhere.addr.lid = htons(77);
	answer(&elsewhere);
}

SCENARIO(other_packets_are_no_reply_and_are_kept_in_order)
{
	fake.fabric = answer_after_strangers;
	EACH_FAMILY {
		CHECK(call(family, LID(9)) && data[39] == 0x5a);
		for (int stranger = 0; stranger < 3; stranger++)
			EQUAL(((uint8_t *)umad_get_mad(mad_receive_via(guarded(320), 1000, port)))[23], 2 * stranger);
	}
}

SCENARIO(the_reply_to_a_send_outlasts_an_exchange)
{
	ib_rpc_t rpc = { .mgtclass = IB_PERFORMANCE_CLASS, .method = 1 };
	EQUAL(mad_send_via(&rpc, LID(9), NULL, NULL, port), 0);
	CHECK(call(PMA, LID(9)));
	void *umad = mad_receive_via(NULL, 1000, port);
	EQUAL((uint32_t)mad_get_field64(umad_get_mad(umad), 0, IB_MAD_TRID_F), (uint32_t)rpc.trid);
	umad_free(umad);
}

SCENARIO(a_struct_from_an_exchange_can_be_sent_again_by_hand)
{
	uint8_t umad[64 + 256] = { 0 };
	ib_rpc_t rpc = { .mgtclass = IB_PERFORMANCE_CLASS, .method = 1 };
	CHECK(mad_rpc(port, &rpc, LID(9), NULL, umad));
	EQUAL(mad_build_pkt(umad, &rpc, LID(9), NULL, NULL), 256);
	EQUAL(umad_send(mad_rpc_portid(port), mad_rpc_class_agent(port, rpc.mgtclass), umad, 256, 1000, 0), 0);
	CHECK(mad_receive_via(umad, 1000, port) && !umad_status(umad));
}

static void inject_traps(int count, int interval_us)
{
	for (int i = 0; i < count; i++)
		fake_inject(mad_rpc_portid(port), &(ib_mad_addr_t){ 0 }, (uint8_t[256]){ 1, 1, 1, 5, [22] = i >> 8, i }, 256, i * interval_us);
}

SCENARIO(the_store_of_other_packets_is_bounded_and_counts_what_it_drops)
{
	inject_traps(5000, 0);
	CHECK(call(PMA, LID(9)));
	EQUAL(counter(port, "dropped"), 5000 - 4096);
	for (int i = 0; i < 4096; i++)
		EQUAL(mad_get_field(umad_get_mad(mad_receive_via(data = guarded(320), 1, port)), 0, IB_MAD_ATTRMOD_F), i);
	nothing_is_left();
}

SCENARIO(a_stream_of_other_packets_does_not_prolong_a_call)
{
	fake.fabric = NULL;
	inject_traps(30000, 2000);
	mad_rpc_set_timeout(port, 20);
	CHECK(!call(PMA, LID(9)) && errno == ETIMEDOUT);
	CHECK(counter(port, "received") < 15000);
}

static void answer_slowly(const struct fake_packet *sent) { fake_answer(sent, 0, 30000); }

SCENARIO(signals_end_a_receive_but_no_exchange)
{
	start_signals(2);
	fake.fabric = answer_slowly;
	EACH_FAMILY CHECK(call(family, LID(9)) && !errno && sends == 1);
	fake.fabric = NULL;
	mad_rpc_set_timeout(port, 20);
	CHECK(!call(PMA, LID(9)) && errno == ETIMEDOUT && sends == 3);
	FAILS(receive_past_notices(-1, port), NULL, EINTR);
}

static void remove_device(const struct fake_packet *sent) { fake_remove_device(sent->port); }

SCENARIO(a_removed_device_fails_at_once_without_spinning)
{
	mad_rpc_set_timeout(port, -1);
	fake.fabric = remove_device;
	EACH_FAMILY CHECK(!call(family, LID(9)) && errno == EIO);
	FAILS(mad_receive_via(NULL, -1, port), NULL, EIO);
	EQUAL(fake.reads, 2);
}

SCENARIO(a_long_reply_fails_one_call_and_writes_nothing)
{
	EACH_FAMILY for (int i = 0; i < 2; i++) {
		length = (int[]){ 257, 1000 }[i];
		CHECK(!call(family, LID(9)) && errno == ENOSPC && !data[39]);
		length = 256;
		CHECK(call(family, LID(9)));
	}
}

static void answer_with_first_segment(const struct fake_packet *sent)
{
	uint8_t mad[256];
	fake_response(sent, mad, 0);
	fake_reply(sent, memcpy(mad + 24, (uint8_t[]){ 1, 1, 3, 0, 0, 0, 0, 1, 0, 0, 2, 0 }, 12) - 24, 256, 0);
}

SCENARIO(a_first_segment_is_not_passed_off_as_the_whole)
{
	fake.fabric = answer_with_first_segment;
	for (int i = 0; i < 5; i++)
		CHECK(!call((int[]){ SA, PATH, VENDOR, RPC, RMPP }[i], LID(9)) && errno == ENOSPC);
}

SCENARIO(receive_counts_and_skips_a_long_request)
{
	fake_inject(mad_rpc_portid(port), &(ib_mad_addr_t){ 0 }, (uint8_t[257]){ 1, 3, 2, 0x14 }, 257, 0);
	inject_traps(1, 0);
	EQUAL(((uint8_t *)umad_get_mad(mad_receive_via(guarded(320), 1000, port)))[3], IB_MAD_METHOD_TRAP);
	EQUAL(counter(port, "dropped"), 1);
}

SCENARIO(a_short_reply_is_filled_with_zeros)
{
	EACH_FAMILY {
		length = 256;
		CHECK(call(family, LID(9)));
		length = 70;
		CHECK(call(family, LID(9)) && data[family == VENDOR ? 20 : 3] == 0x5a);
		for (int at = 30; at < sizes[family]; at++)
			EQUAL(data[at], 0);
	}
}

SCENARIO(every_error_status_is_eio)
{
	for (int i = 0; i < 4; i++) {
		status = (int[]){ 0x0001, 0x001c, 0x0300, 0x8000 }[i];
		EACH_FAMILY CHECK(!call(family, LID(9)) && errno == EIO && sends == 1);
	}
	ib_rpc_t rpc = { .mgtclass = IB_SA_CLASS, .method = 1 };
	for (int round = 0; round < 2; round++) {
		mad_rpc_rmpp(port, &rpc, LID(9), NULL, NULL);
		CHECK(rpc.rstatus == 0x8000 && !last_mad[4]);
	}
}

/* LID n sends on to n + 1 up to 19; 30 and 31 to each other; 40 to a GID. */
static void redirect(const struct fake_packet *sent)
{
	uint8_t mad[256];
	int lid = ntohs(sent->addr.lid);
	fake_response(sent, mad, lid == 19 ? 0 : IB_MAD_STS_REDIRECT);
	mad_set_field(mad, 64, IB_CPI_REDIRECT_LID_F, lid < 30 ? lid + 1 : lid < 40 ? lid ^ 1 : 0);
	mad_set_field(mad, 64, IB_CPI_REDIRECT_QP_F, 7);
	fake_reply(sent, mad, 256, 0);
}

SCENARIO(eight_redirects_are_followed_and_no_more)
{
	fake.fabric = redirect;
	for (int i = 0; i < 5; i++) {
		int family = (int[]){ PMA, RESET, CC, BASEBOARD, RPC }[i];
		ib_portid_t chain = *LID(11), by_gid = *LID(40);
		CHECK(call(family, &chain) && chain.lid == 19 && chain.qp == 7 && ntohl(last.addr.qpn) == 7);
		CHECK(!call(family, LID(10)) && errno == ELOOP);
		CHECK(!call(family, LID(30)) && errno == ELOOP);
		CHECK(!call(family, &by_gid) && errno == EIO && by_gid.lid == 40 && by_gid.qp == 1);
	}
}

SCENARIO(the_grh_and_the_p_key_go_out_in_every_general_class)
{
	EACH_FAMILY {
		CHECK(call(family, &(ib_portid_t){ .lid = 9, .qp = 1, .grh_present = 1, .gid = { 0xfe, [15] = 0x44 }, .pkey_idx = 3 }));
		CHECK(family == SMP ? !last.addr.grh_present : last.addr.grh_present && last.addr.gid[15] == 0x44 && last.addr.pkey_index == 3);
	}
}

static uint8_t *respond_to(ib_mad_addr_t from, int class, int method)
{
	uint8_t request[256], *umad = guarded(320);
	memset(request, 0x77, 256);
	memcpy(request, (uint8_t[]){ 1, class, 1, method, 0, 0, 3, 2 }, 8);
	request[23] = request[26] = 0;
	fake_inject(mad_rpc_portid(port), &from, request, 256, 0);
	CHECK(mad_receive_via(umad, 1000, port) && !mad_respond_via(umad, NULL, 0, port) && !last.timeout_ms);
	return last_mad;
}

SCENARIO(a_response_takes_the_whole_way_back)
{
	ib_mad_addr_t from = { .qpn = htonl(1), .lid = htons(9), .sl = 4, .path_bits = 2, .grh_present = 1, .gid_index = 5, .gid = { [15] = 0x44 }, .pkey_index = 3 };
	fake.fabric = NULL;
	EQUAL(respond_to(from, 0x0a, IB_MAD_METHOD_GET)[24], 0x77);
	from.qkey = htonl(IB_DEFAULT_QP1_QKEY);
	CHECK(!memcmp(&last.addr, &from, sizeof from));
	EQUAL(respond_to(from, IB_CC_CLASS, IB_MAD_METHOD_SET)[31], 0);
	EQUAL(respond_to(from, IB_PERFORMANCE_CLASS, IB_MAD_METHOD_TRAP)[3], IB_MAD_METHOD_TRAP_REPRESS);
	uint8_t *mad = respond_to((ib_mad_addr_t){ .lid = 0xffff }, IB_SMI_DIRECT_CLASS, IB_MAD_METHOD_GET);
	CHECK(mad[4] == 0x80 && mad[6] == 3 && mad[7] == 2 && mad[193] == 0x77);
	nothing_is_left();
}

SCENARIO(smps_and_the_rest_use_their_own_devices)
{
	fake.layout = SPLIT_DEVICES;
	struct ibmad_ports_pair *pair = mad_rpc_open_port2(NULL, 0, (int[]){ 0x01, 0x04 }, 2, 1);
	CHECK(!strcmp(pair->smi.ca_name, "smi0") && !strcmp(pair->gsi.ca_name, "rxe0"));
	port = pair->smi.port;
	CHECK(call(SMP, LID(9)) && last.port == mad_rpc_portid(port) && !call(PMA, LID(9)) && errno == EINVAL);
	port = pair->gsi.port;
	CHECK(call(PMA, LID(9)) && last.port == mad_rpc_portid(port) && !call(SMP, LID(9)) && errno == EINVAL);
	fake.layout = GSI_ONLY;
	CHECK(!mad_rpc_open_port2(NULL, 0, (int[]){ 0x01 }, 1, 1));
	port = mad_rpc_open_port2(NULL, 0, (int[]){ 0x01 }, 1, 0)->gsi.port;
	CHECK(call(SMP, LID(9)));
}

SCENARIO(an_address_that_would_reach_another_port_sends_nothing)
{
	ib_portid_t to;
	char too_long[200] = "0";
	EACH_FAMILY CHECK(!call(family, LID(0x10005)) && errno == EINVAL && !sends);
	for (int i = 0; i < 3; i++)
		CHECK(!call(SMP, &(ib_portid_t){ .drpath.cnt = (int[]){ -1, 64, 9999 }[i] }) && errno == EINVAL && !sends);
	for (int hop = 0; hop < 64; hop++)
		strcat(too_long, ",1");
	char *routes[] = { "0,257", "0,x", "0,,1", "0,-1", too_long }, *lids[] = { "0x10005", "0x100000005", "-5", "5" };
	for (size_t i = 0; i < COUNT(routes); i++) {
		FAILS(str2drpath(guarded(sizeof to.drpath), routes[i], 0, 0), -1, EINVAL);
		FAILS(ib_resolve_portid_str_via(&to, routes[i], IB_DEST_DRPATH, NULL, port), -1, EINVAL);
	}
	for (size_t i = 0; i < COUNT(lids); i++)
		FAILS(ib_resolve_portid_str_via(&to, strcpy(guarded(strlen(lids[i]) + 1), lids[i]), i < 3 ? IB_DEST_LID : IB_DEST_DRSLID, NULL, port), -1, EINVAL);
	EQUAL(sends, 0);
}

SCENARIO(data_past_the_mad_is_refused)
{
	int areas[][2] = { { 64, 193 }, { -1, 8 }, { 64, -1 }, { 257, 0 }, { INT32_MAX, INT32_MAX } };
	for (size_t i = 0; i < COUNT(areas); i++) {
		ib_rpc_t rpc = { .mgtclass = 4, .method = 1, .dataoffs = areas[i][0], .datasz = areas[i][1] };
		FAILS(mad_rpc(port, &rpc, LID(9), NULL, guarded(1)), NULL, EINVAL);
		FAILS(mad_rpc_rmpp(port, &rpc, LID(9), NULL, guarded(1)), NULL, EINVAL);
		FAILS(mad_send_via(&rpc, LID(9), NULL, guarded(1), port), -1, EINVAL);
	}
	EQUAL(sends, 0);
	/* A plain ib_rpc_t has nothing behind it. */
	ib_rpc_t *rpc = guarded(sizeof *rpc);
	*rpc = (ib_rpc_t){ .mgtclass = 4, .method = 1 };
	FAILS(mad_rpc(port, rpc, LID(9), NULL, NULL), NULL, 0);
}

SCENARIO(resolving_honours_a_timeout_above_the_ports)
{
	ib_portid_t to = { 0 }, sm = { 0 };
	CHECK(!ib_resolve_smlid_via(&sm, 1234, port) && last.timeout_ms == 1234);
	CHECK(!ib_resolve_guid_via(&to, &(uint64_t){ 1 }, NULL, 2345, port) && last.timeout_ms == 2345);
	CHECK(!ib_resolve_gid_via(&to, to.gid, NULL, 3456, port) && last.timeout_ms == 3456);
	CHECK(!ib_resolve_smlid_via(&sm, 100, port) && last.timeout_ms == 1000);
}

SCENARIO(the_programs_random_numbers_are_left_alone)
{
	srandom(7);
	long expected = random();
	srandom(7);
	CHECK(mad_trid() != mad_trid() && call(PMA, LID(9)));
	EQUAL(random(), expected);
}

int main(int argc, char **argv)
{
	int classes[] = { 0x01, 0x81, 0x03, 0x04, 0x05, 0x0a, 0x21, 0x32 };
	port = mad_rpc_open_port(NULL, 0, classes, COUNT(classes));
	fake = (struct fake_settings){ .tap = note, .fabric = answer };
	return run_scenario(argc, argv);
}
