/*
 * On the fake: the library in a process that forks, cancels, jumps and runs out of memory.
 * Scenarios whose names begin with "ours_" ask for more than the C library does.
 */
#define _GNU_SOURCE
#include "check.h"

#include <dlfcn.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "fake_umad.h"

enum { LIVE = 9, DEAD };
static int classes[] = { IB_SMI_DIRECT_CLASS, IB_SA_CLASS, IB_PERFORMANCE_CLASS }, sm_lid = LIVE, last_timeout;
static atomic_int sends;
static sigjmp_buf escape;

static void fabric(const struct fake_packet *sent)
{
	uint8_t mad[256];
	sends++;
	last_timeout = sent->timeout_ms;
	if (ntohs(sent->addr.lid) == DEAD)
		return fake_bounce(sent);
	fake_response(sent, mad, 0);
	mad_set_field(mad, 64, IB_PORT_SMLID_F, sm_lid);
	mad_set_field(mad, 64, IB_PORT_SMSL_F, 5);
	fake_reply(sent, mad, 256, 0);
}

static struct ibmad_port *open_port(void) { return mad_rpc_open_port(NULL, 0, classes, COUNT(classes)); }

static bool ask(struct ibmad_port *port, int lid) { return pma_query_via((uint8_t[192]){ 0 }, LID(lid), 1, 20000, 0x12, port); }

static void a_new_port_works(void)
{
	struct ibmad_port *port = open_port();
	CHECK(port && ask(port, LIVE) && !ask(port, DEAD));
	mad_rpc_close_port(port);
}

SCENARIO(without_a_subnet_manager_look_ups_fail_and_ask_no_sa)
{
	struct ibmad_port *port = open_port();
	int lids[] = { 0, 0xc000, 0xffff };
	for (size_t i = 0; i < COUNT(lids); i++) {
		ib_portid_t sm = { .lid = 7, .sl = 7 }, to = { 0 };
		sm_lid = lids[i];
		sends = 0;
		FAILS(ib_resolve_smlid_via(&sm, 0, port), -1, ENXIO);
		FAILS(ib_resolve_guid_via(&to, &(uint64_t){ 5 }, NULL, 0, port), -1, ENXIO);
		FAILS(ib_resolve_gid_via(&to, (ibmad_gid_t){ 0xfe, 0x80 }, &sm, 0, port), -1, ENXIO);
		FAILS(ib_resolve_portid_str_via(&to, "0x5", IB_DEST_GUID, NULL, port), -1, ENXIO);
		CHECK(sends == 4 && !sm.lid && !sm.sl && !to.lid);
	}
	/* In silence. */
	CHECK(ftell(stderr) <= 0);
}

SCENARIO(a_look_up_may_pass_a_timeout_in_seconds_or_minus_one)
{
	struct ibmad_port *port = open_port();
	mad_rpc_set_timeout(port, 4321);
	for (int timeout = -1; timeout < 50; timeout++) {
		ib_portid_t sm, to = { 0 };
		CHECK(!ib_resolve_smlid_via(&sm, timeout, port) && last_timeout == 4321);
		CHECK(!ib_resolve_guid_via(&to, &(uint64_t){ 5 }, &sm, timeout, port) && last_timeout == 4321);
	}
}

SCENARIO(arguments_that_need_no_change_may_be_constants)
{
	static const ib_portid_t to = { .lid = LIVE, .qp = 1, .qkey = IB_DEFAULT_QP1_QKEY };
	static const ib_rpc_t fixed = { .mgtclass = IB_PERFORMANCE_CLASS, .method = IB_MAD_METHOD_GET, .trid = 7 };
	static const ib_rmpp_hdr_t rmpp = { .type = IB_RMPP_TYPE_DATA };
	static const int class = IB_PERFORMANCE_CLASS;
	struct ibmad_port *port = mad_rpc_open_port(NULL, 0, (int *)&class, 1);
	ib_portid_t *address = (ib_portid_t *)&to;
	ib_rpc_t rpc = { .mgtclass = IB_PERFORMANCE_CLASS, .method = IB_MAD_METHOD_GET, .dataoffs = 64, .datasz = sizeof to };
	uint8_t data[320] = { 0 };
	CHECK(mad_rpc(port, &rpc, address, address, data) && pma_query_via(data, address, 1, 0, 0x12, port));
	CHECK(performance_reset_via(data, address, 1, 0, 0, 0x12, port) && portid2str(address));
	EQUAL(mad_build_pkt(data, (ib_rpc_t *)&fixed, address, (ib_rmpp_hdr_t *)&rmpp, NULL), 256);
	EQUAL(mad_send_via((ib_rpc_t *)&fixed, address, NULL, NULL, port), 0);
	EQUAL(mad_respond_via(data, address, 0, port), 0);
}

static void *use_ports_for_ever(void *unused)
{
	for (;;) {
		a_new_port_works();
		pthread_testcancel();
	}
	return unused;
}

static void ignore_line(void *context, int level, const char *line) { (void)context, (void)level, (void)line; }

static void *set_the_log_for_ever(void *unused)
{
	for (__typeof__(madx_set_log) *set = LOOKED_UP(madx_set_log); set; sched_yield())
		set(ignore_line, NULL), set(NULL, NULL), madrpc_save_mad(NULL, 0);
	return unused;
}

SCENARIO(a_child_that_opens_its_own_port_works)
{
	/* The C library's ports are not for threads that run at once. */
	for (int i = 0; i < (LOOKED_UP(madx_version) ? 2 : 1); i++)
		spawn(use_ports_for_ever, NULL);
	spawn(set_the_log_for_ever, NULL);
	for (int round = 0, status; round < 150; round++) {
		usleep(below(500));
		if (!fork()) {
			alarm(20);
			a_new_port_works();
			_exit(0);
		}
		CHECK(wait(&status) > 0);
		EQUAL(status, 0);
	}
	/* exit() would flush the streams that those threads write. */
	_exit(puts("passed") < 0);
}

static void *open_with_a_cancel_pending(void *port)
{
	pthread_cancel(pthread_self());
	*(struct ibmad_port **)port = open_port();
	pthread_testcancel();
	return NULL;
}

SCENARIO(ours_a_cancel_during_an_open_loses_no_port)
{
	struct ibmad_port *port = NULL;
	void *result;
	pthread_join(spawn(open_with_a_cancel_pending, &port), &result);
	CHECK(result == PTHREAD_CANCELED && port && ask(port, LIVE));
	mad_rpc_close_port(port);
	EQUAL(fake_open_ports(), 0);
}

static void *ask_for_ever(void *port)
{
	for (;;)
		ask(port, below(2) ? LIVE : DEAD);
	return NULL;
}

SCENARIO(a_busy_thread_is_cancelled_at_any_moment)
{
	struct ibmad_port *port = open_port();
	for (int round = 0; round < 100; round++) {
		pthread_t thread = spawn(ask_for_ever, port);
		usleep(round * 7);
		CHECK(!pthread_cancel(thread) && !pthread_join(thread, NULL));
	}
	a_new_port_works();
}

static void jump(void *lines, int level, const char *line)
{
	(void)level, (void)line;
	siglongjmp(escape, ++*(int *)lines);
}

SCENARIO(ours_a_log_handler_may_jump_out)
{
	static int lines, round;
	struct ibmad_port *port = open_port();
	LOOKED_UP(madx_set_log)(jump, &lines);
	for (; round < 20; round++)
		if (!sigsetjmp(escape, 0))
			ask(port, DEAD);
	EQUAL(lines, 20);
	CHECK(ask(port, LIVE));
}

/* Fails every allocation after the next `allowed`. These win over the C library's. */
static long allowed = -1;
extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);

static bool is_refused(void)
{
	if (allowed)
		return allowed -= allowed > 0, false;
	return errno = ENOMEM, true;
}

/* As with the real one, a block that has just been freed can be had again. */
static __thread size_t last_size;

void *malloc(size_t size) { return size != last_size && is_refused() ? NULL : __libc_malloc(last_size = size); }
void *calloc(size_t count, size_t size) { return is_refused() ? NULL : __libc_calloc(count, size); }
void *realloc(void *old, size_t size) { return is_refused() ? NULL : __libc_realloc(old, size); }

SCENARIO(ours_opening_fails_cleanly_wherever_the_memory_ends)
{
	struct ibmad_ports_pair *pair = NULL;
	setenv("LIBIBMAD_RETRIES", "none", 1), setenv("LIBIBMAD_DEBUG_LEVEL", "0x0", 1);
	for (int round = 0; !pair; round++) {
		EQUAL(fake_open_ports(), 0);
		allowed = round, last_size = 0;
		CHECK(!mad_rpc_open_port("mlx9", 1, classes, COUNT(classes)));
		pair = LOOKED_UP(mad_rpc_open_port2)("rxe1", 0, classes, COUNT(classes), 0);
		allowed = -1;
		CHECK(pair ? round > 5 : errno == ENOMEM || errno == EIO);
	}
	CHECK(ask(pair->gsi.port, LIVE));
}

/* As a later libibumad might, with a longer struct. */
int umad_get_smi_gsi_pair_by_ca_name(const char *name, uint8_t number, void *pair, unsigned needs_smi)
{
	if (getenv("LONGER_PAIR"))
		memset(pair, 0xa5, 256);
	return ((__typeof__(umad_get_smi_gsi_pair_by_ca_name) *)dlsym(RTLD_NEXT, __func__))(name, number, pair, needs_smi);
}

SCENARIO(ours_the_pair_that_libibumad_fills_may_grow)
{
	CHECK(LOOKED_UP(umad_get_smi_gsi_pair_by_ca_name) == umad_get_smi_gsi_pair_by_ca_name && !setenv("LONGER_PAIR", "1", 1));
	struct ibmad_ports_pair *pair = LOOKED_UP(mad_rpc_open_port2)(NULL, 0, classes, COUNT(classes), 0);
	CHECK(pair && !strcmp(pair->gsi.ca_name, "rxe0") && ask(pair->gsi.port, LIVE));
}

int main(int argc, char **argv)
{
	fake.fabric = fabric;
	CHECK(dup2(fileno(tmpfile()), STDERR_FILENO) >= 0);
	return run_scenario(argc, argv);
}
