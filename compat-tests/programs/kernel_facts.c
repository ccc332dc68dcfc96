/*
 * What the fake claims of a kernel with InfiniBand or Omni-Path ports, through libibumad alone. These run on the virtual adapter
 * and on the fake. $LINK is "infiniband", "omni-path" or "virtual-function", and $HAS_QUOTA says that the kernel limits sends.
 */
#include "two_devices.h"

#include "fake_umad.h"
#pragma weak fake
#pragma weak fake_remove_device

enum { GET = IB_MAD_METHOD_GET, SEND = IB_MAD_METHOD_SEND, HEADER = 24, LONGEST = 2048, LONG_WAIT_MS = 60000 };

struct side {
	int port, agent;
	struct {
		ib_user_mad_t head;
		uint8_t mad[LONGEST + 1];
	};
};

static struct side client, server;
static bool is_omni_path;

static int add_agent(int port, int class, uint64_t methods)
{
	uint32_t agent;
	EQUAL(umad_register2(port, &(struct umad_reg_attr){ .mgmt_class = class, .mgmt_class_version = 1, .method_mask = { methods } }, &agent), 0);
	return agent;
}

/* A node's own agent takes only Get and Set, so a Send reaches the server in any class. */
static void connect_in(int class)
{
	client = (struct side){ .port = mad_rpc_portid(client_port), .mad = { 1, class, 1, SEND } };
	server = (struct side){ .port = mad_rpc_portid(server_port) };
	client.agent = add_agent(client.port, class, 0);
	server.agent = add_agent(server.port, class, 1 << SEND);
	umad_set_addr(&client.head, server_lid, class != IB_SMI_CLASS, 0, IB_DEFAULT_QP1_QKEY);
}

static int send_mad(struct side *side, int length, int timeout_ms, int retries)
{
	return umad_send(side->port, side->agent, &side->head, length, timeout_ms, retries);
}

/* Its length, or a negative errno. */
static int receive(struct side *side, int timeout_ms)
{
	int length = LONGEST, result = umad_recv(side->port, &side->head, &length, timeout_ms);
	return result < 0 ? result : length;
}

static void expect_no_more(struct side *side) { EQUAL(receive(side, 500), -ETIMEDOUT); }

static void respond(int timeout_ms)
{
	server.mad[3] |= IB_MAD_RESPONSE;
	EQUAL(send_mad(&server, 256, timeout_ms, 0), 0);
}

SCENARIO(a_request_arrives_with_the_agents_half_of_the_tid_and_the_way_back)
{
	umad_port_t own;
	EQUAL(umad_get_port(client_device, 1, &own), 0);
	for (int class = IB_SMI_CLASS; class <= IB_SA_CLASS; class += 2) {
		connect_in(class);
		client.head.addr.sl = 5;
		client.head.addr.pkey_index = 1;
		mad_set_field64(client.mad, 0, IB_MAD_TRID_F, 0xabcdef0012345678);
		EQUAL(send_mad(&client, 100, LONG_WAIT_MS, 0), 0);
		EQUAL(receive(&server, LONG_WAIT_MS), 256);
		uint64_t tid = mad_get_field64(server.mad, 0, IB_MAD_TRID_F);
		CHECK((uint32_t)tid == 0x12345678 && tid >> 32 != 0xabcdef00);
		CHECK(ntohs(server.head.addr.lid) == own.base_lid && ntohl(server.head.addr.qpn) == (class == IB_SA_CLASS));
		CHECK(class == IB_SMI_CLASS || (server.head.addr.sl == 5 && server.head.addr.pkey_index == 1));
		CHECK(!server.head.addr.qkey && !server.head.addr.grh_present);
		respond(0);
		EQUAL(receive(&client, LONG_WAIT_MS), 256);
		CHECK(!client.head.status && ntohs(client.head.addr.lid) == server_lid);
	}
}

SCENARIO(the_kernels_retries_end_in_one_notice_and_a_late_reply_is_dropped)
{
	connect_in(IB_SMI_CLASS);
	EQUAL(send_mad(&client, 256, 100, 2), 0);
	EQUAL(receive(&client, LONG_WAIT_MS), HEADER);
	CHECK(client.head.status == ETIMEDOUT && ntohs(client.head.addr.lid) == server_lid && client.mad[3] == SEND);
	for (int copies = 0; copies < 3; copies++)
		EQUAL(receive(&server, LONG_WAIT_MS), 256);
	respond(0);
	expect_no_more(&server);
	expect_no_more(&client);
}

SCENARIO(a_pending_request_or_response_cannot_be_sent_again)
{
	connect_in(IB_SA_CLASS);
	EQUAL(send_mad(&client, 256, LONG_WAIT_MS, 0), 0);
	FAILS(send_mad(&client, 256, LONG_WAIT_MS, 0), -EIO, EINVAL);
	EQUAL(receive(&server, LONG_WAIT_MS), 256);
	respond(LONG_WAIT_MS);
	FAILS(send_mad(&server, 256, 0, 0), -EIO, EINVAL);
}

SCENARIO(a_request_without_a_timeout_goes_out_and_gets_no_reply)
{
	connect_in(IB_SA_CLASS);
	EQUAL(send_mad(&client, 256, 0, 0), 0);
	EQUAL(receive(&server, LONG_WAIT_MS), 256);
	respond(0);
	expect_no_more(&client);
}

static void exceed_the_quota(int class, int quota)
{
	connect_in(class);
	int sent = quota + 5, allowed = getenv("HAS_QUOTA") ? quota : sent;
	for (client.mad[15] = 0; client.mad[15] < sent; client.mad[15]++)
		EQUAL(send_mad(&client, 256, LONG_WAIT_MS, 0), 0);
	for (int i = 0; i < allowed; i++)
		EQUAL(receive(&server, LONG_WAIT_MS), 256);
	struct side idle = server;
	expect_no_more(&idle);
	respond(0);
	EQUAL(receive(&client, LONG_WAIT_MS), 256);
	if (allowed < sent)
		CHECK(receive(&server, LONG_WAIT_MS) == 256 && server.mad[15] == quota);
	expect_no_more(&server);
}

SCENARIO(a_new_kernel_keeps_back_the_17th_sa_request_until_one_is_answered) { exceed_the_quota(IB_SA_CLASS, 16); }
SCENARIO(a_new_kernel_keeps_back_the_129th_smp_until_one_is_answered) { exceed_the_quota(IB_SMI_CLASS, 128); }

SCENARIO(the_ports_own_node_info_tells_its_link)
{
	connect_in(IB_SMI_DIRECT_CLASS);
	client.mad[3] = GET;
	mad_set_field(client.mad, 0, IB_MAD_ATTRID_F, IB_ATTR_NODE_INFO);
	memset(client.mad + 32, 0xff, 4); /* both LIDs of the route */
	umad_set_addr(&client.head, 0xffff, 0, 0, 0);
	umad_set_pkey(&client.head, is_omni_path ? 2 : 0);
	EQUAL(send_mad(&client, 256, LONG_WAIT_MS, 0), 0);
	EQUAL(receive(&client, LONG_WAIT_MS), 256);
	EQUAL(client.mad[IB_SMP_DATA_OFFS], is_omni_path ? 0x80 : 1);
}

/* With Omni-Path's base version where the link has it. */
static void connect_with_long_mads(void)
{
	connect_in(IB_SA_CLASS);
	client.mad[0] = is_omni_path ? 0x80 : 1;
	umad_set_pkey(&client.head, is_omni_path ? 2 : 0);
}

SCENARIO(the_link_decides_how_long_a_mad_is)
{
	int longest = is_omni_path ? LONGEST : 256, lengths[] = { 56, 255, longest };
	connect_with_long_mads();
	for (size_t i = 0; i < COUNT(lengths); i++, client.mad[15]++) {
		EQUAL(send_mad(&client, lengths[i], 0, 0), 0);
		EQUAL(receive(&server, LONG_WAIT_MS), is_omni_path ? lengths[i] : 256);
	}
	FAILS(send_mad(&client, 55, 0, 0), -EIO, EINVAL);
	FAILS(send_mad(&client, longest + 1, 0, 0), -EIO, EINVAL);
}

SCENARIO(a_mad_that_is_too_long_for_the_buffer_stays_queued)
{
	int length = is_omni_path ? 1000 : 256;
	connect_with_long_mads();
	EQUAL(send_mad(&client, length, 0, 0), 0);
	EQUAL(umad_recv(server.port, &server.head, &(int){ length - 1 }, LONG_WAIT_MS), -EINVAL);
	EQUAL(receive(&server, 0), length);
}

SCENARIO(the_kernel_refuses_an_unclaimed_get)
{
	connect_with_long_mads();
	client.mad[3] = GET;
	EQUAL(send_mad(&client, 256, LONG_WAIT_MS, 0), 0);
	EQUAL(receive(&client, LONG_WAIT_MS), is_omni_path ? HEADER : 256);
	EQUAL(mad_get_field(client.mad, 0, IB_MAD_STATUS_F), 0x0c);
}

SCENARIO(a_virtual_function_sends_nothing_without_a_grh)
{
	umad_port_t peer;
	connect_in(IB_SA_CLASS);
	FAILS(send_mad(&client, 256, 0, 0), -EIO, EINVAL);
	EQUAL(umad_get_port(server_device, 1, &peer), 0);
	client.head.addr.grh_present = client.head.addr.hop_limit = 1;
	memcpy(client.head.addr.gid, (uint64_t[]){ peer.gid_prefix, peer.port_guid }, 16);
	EQUAL(send_mad(&client, 256, 0, 0), 0);
	CHECK(receive(&server, LONG_WAIT_MS) == 256 && server.head.addr.grh_present);
}

SCENARIO(a_removed_device_is_always_ready_and_gives_eio)
{
	connect_in(IB_SA_CLASS);
	if (fake_remove_device)
		fake_remove_device(client.port);
	else
		puts("unplug it");
	EQUAL(umad_poll(client.port, -1), 0);
	EVENTUALLY(receive(&client, 0) == -EIO);
	EQUAL(umad_poll(client.port, 0), 0);
	FAILS(send_mad(&client, 256, 0, 0), -EIO, EIO);
}

int main(int argc, char **argv)
{
	const char *link = getenv("LINK") ?: "infiniband";
	is_omni_path = !strcmp(link, "omni-path");
	if (&fake) {
		fake = (struct fake_settings){ .linux_7_3 = getenv("HAS_QUOTA"), .answers_own_node_info = true };
		fake.adapters[0].link = fake.adapters[1].link = is_omni_path ? FAKE_OMNI_PATH : FAKE_INFINIBAND;
		fake.adapters[0].requires_grh = !strcmp(link, "virtual-function");
	}
	open_two_devices();
	return run_scenario(argc, argv);
}
