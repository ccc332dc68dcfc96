/* These scenarios run on the fake libibumad. They make the traffic that the tests of LIBIBMAD_CAPTURE look for in the capture file. */
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "fake_umad.h"
#include "two_devices.h"

static void answer(const struct fake_packet *sent)
{
	if (ntohs(sent->addr.lid) == 10)
		return fake_bounce(sent);
	fake_answer(sent, 0, 0);
}

static struct ibmad_port *open_port(void)
{
	fake.fabric = answer;
	return mad_rpc_open_port(NULL, 0, (int[]){ IB_PERFORMANCE_CLASS }, 1);
}

static void *ask_100_times(void *port)
{
	uint8_t counters[192] = { 0 };
	for (int i = 0; i < 100; i++)
		CHECK(pma_query_via(counters, LID(9), 1, 0, IB_GSI_PORT_COUNTERS, port) && !errno);
	return port;
}

SCENARIO(two_ports_in_turn)
{
	errno = 0;
	mad_rpc_close_port(mad_rpc_open_port(NULL, 0, NULL, 0));
	EQUAL(errno, 0);
	mad_rpc_close_port(ask_100_times(open_port()));
	/* A daemon closes all its descriptors like this, whoever opened them. */
	closefrom(3);
	mad_rpc_close_port(ask_100_times(open_port()));
}

SCENARIO(four_threads)
{
	struct ibmad_port *port = open_port();
	pthread_t threads[4];
	for (size_t i = 0; i < COUNT(threads); i++)
		threads[i] = spawn(ask_100_times, port);
	for (size_t i = 0; i < COUNT(threads); i++)
		pthread_join(threads[i], NULL);
}

SCENARIO(four_threads_past_the_limit)
{
	CHECK(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 24 + 500 * 322 + 100, RLIM_INFINITY }));
	four_threads();
}

SCENARIO(a_limit_below_the_files_size)
{
	struct ibmad_port *port = ask_100_times(open_port());
	CHECK(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 1, RLIM_INFINITY }));
	ask_100_times(port);
}

SCENARIO(a_crash)
{
	ask_100_times(open_port());
	raise(SIGKILL);
}

SCENARIO(a_child)
{
	mad_rpc_close_port(ask_100_times(open_port()));
	pid_t child = fork();
	if (!child)
		_exit(!ask_100_times(open_port()));
	printf("%d %d\n", getpid(), waitpid(child, NULL, 0));
}

SCENARIO(a_dead_peer) { FAILS(pma_query_via(guarded(192), LID(10), 1, 0, IB_GSI_PORT_COUNTERS, open_port()), NULL, ETIMEDOUT); }

static struct madx_queue *queue;

static void use_the_queue(void *lines, int level, const char *line)
{
	printf("%d %s\n", level, line);
	madx_queue_timeout(queue);
	++*(int *)lines;
}

SCENARIO(a_file_that_cannot_grow)
{
	int lines = 0;
	CHECK(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 24 + 10 * 322, RLIM_INFINITY }));
	queue = madx_queue_open(open_port());
	madx_set_log(use_the_queue, &lines);
	for (int i = 0; i < 100; i++) {
		EQUAL(madx_queue_pma(queue, LID(9), 1, IB_GSI_PORT_COUNTERS, 0), 0);
		EQUAL(madx_queue_next(queue, -1)->error, 0);
	}
	EQUAL(lines, 1);
}

SCENARIO(a_table_from_our_server)
{
	open_two_devices();
	spawn(serve_tables, open_table_server(IB_SA_CLASS));
	/* With RMPP version 0 the kernel leaves RMPP to the library, so the client too sends and receives single segments. */
	EQUAL(mad_register_client_via(IB_SA_CLASS, 0, client_port), 0);
	fetch_table(IB_SA_CLASS, IB_MAD_METHOD_GET_TABLE, 0, 1000);
}

static void answer_at_length(const struct fake_packet *sent)
{
	uint8_t whole[56 + 500] = { 0 };
	fake_response(sent, whole, 0);
	memcpy(whole + 24, (uint8_t[]){ 1, IB_RMPP_TYPE_DATA, IB_RMPP_FLAG_ACTIVE | IB_RMPP_FLAG_FIRST, [7] = 1 }, 8);
	memcpy(whole + 56, table(), 500);
	fake_reply(sent, whole, sizeof whole, 0);
}

SCENARIO(a_table_that_the_kernel_put_together)
{
	fake.fabric = answer_at_length;
	struct ibmad_port *port = mad_rpc_open_port(NULL, 0, (int[]){ IB_SA_CLASS }, 1);
	EQUAL(madx_sa_table(port, LID(9), 0x11, 0, NULL, 0, 0)->size, 500);
}

static void empty_the_file(void) { CHECK(!truncate(getenv("LIBIBMAD_CAPTURE"), 0)); }

SCENARIO(a_file_that_is_emptied)
{
	struct ibmad_port *port = ask_100_times(open_port());
	empty_the_file();
	mad_rpc_close_port(ask_100_times(open_port()));
	ask_100_times(port);
}

static bool is_emptied_at_the_next_write;

/* This replaces libc's writev(), so that the file can be emptied between the library's look at its size and the write. */
ssize_t writev(int descriptor, const struct iovec *parts, int count)
{
	if (is_emptied_at_the_next_write)
		empty_the_file();
	is_emptied_at_the_next_write = false;
	return syscall(SYS_writev, descriptor, parts, count);
}

SCENARIO(a_file_that_is_emptied_at_the_worst_moment)
{
	struct ibmad_port *port = ask_100_times(open_port());
	is_emptied_at_the_next_write = true;
	ask_100_times(port);
}

SCENARIO(traffic_until_stdin_ends)
{
	struct ibmad_port *port = open_port();
	for (char line[9]; ask_100_times(port) && puts("asked") && fgets(line, sizeof line, stdin);)
		;
}

SCENARIO(no_standard_streams)
{
	int output = dup(STDOUT_FILENO);
	/* The port's own descriptor becomes 0, so the capture file would become stdout if the library did not prevent it. */
	close(STDIN_FILENO), close(STDOUT_FILENO), close(STDERR_FILENO);
	struct ibmad_port *port = ask_100_times(open_port());
	puts("to nobody");
	CHECK(!pma_query_via(guarded(192), LID(10), 1, 0, IB_GSI_PORT_COUNTERS, port));
	dup2(output, STDOUT_FILENO);
}

static void answer_in_omni_path(const struct fake_packet *sent)
{
	uint8_t mad[2048] = { 0 };
	fake_response(sent, mad, 0);
	fake_reply(sent, mad, sizeof mad, 0);
}

SCENARIO(long_mads_of_omni_path)
{
	ib_rpc_t rpc = { .mgtclass = IB_PERFORMANCE_CLASS | MADX_OMNI_PATH, .method = IB_MAD_METHOD_GET, .attr = { 0x77 }, .dataoffs = 24, .datasz = 1001 };
	fake.adapters[0].link = FAKE_OMNI_PATH;
	fake.fabric = answer_in_omni_path;
	struct ibmad_port *port = mad_rpc_open_port(NULL, 0, (int[]){ IB_SA_CLASS, IB_PERFORMANCE_CLASS }, 2);
	EQUAL(madx_call(port, &rpc, LID(9), table())->size, 2048 - 24);

	/* The port now receives a table that the kernel has already reassembled from its segments. */
	uint8_t whole[56 + 5000] = { 0x80, IB_SA_CLASS, 0x80, IB_MAD_METHOD_GET_TABLE_RESPONSE, [17] = 0x77, [24] = 1, IB_RMPP_TYPE_DATA, 3, [31] = 1 };
	memcpy(whole + 56, table(), 5000);
	fake_inject(mad_rpc_portid(port), &(ib_mad_addr_t){ .qpn = htonl(1), .lid = htons(9) }, whole, sizeof whole, 0);
	EQUAL(umad_status(mad_receive_via(guarded(320), 100, port)), ETIMEDOUT);
	show_bytes("table", table(), 5000);
}

int main(int argc, char **argv) { return run_scenario(argc, argv); }
