/* On the fake: the log handler, the counters and the version. Nothing here may reach stderr. */
#include <sys/resource.h>
#include <syslog.h>

#include "check.h"
#include "fake_umad.h"

static struct {
	int count, level;
	char last[1024];
} seen;

static void remember(void *context, int level, const char *line)
{
	CHECK(context == &seen && !strchr(line, '\n'));
	seen.count++;
	seen.level = level;
	strcpy(seen.last, line);
}

static struct ibmad_port *port;

static void ask_nobody(void)
{
	port = port ?: mad_rpc_open_port(NULL, 0, (int[]){ IB_PERFORMANCE_CLASS }, 1);
	fake.fabric = fake_bounce;
	FAILS(pma_query_via(guarded(192), LID(9), 1, 0, IB_GSI_PORT_COUNTERS, port), NULL, ETIMEDOUT);
}

SCENARIO(the_handler_gets_every_line)
{
	char expected[99];
	madx_set_log(remember, &seen);
	ask_nobody();
	sprintf(expected, "ibwarn: [%d] mad_rpc: _do_madrpc failed; dport (Lid 9)", getpid());
	CHECK(seen.count == 1 && seen.level == LOG_WARNING && !strcmp(seen.last, expected));
	ibdebug = 2;
	ask_nobody();
	CHECK(seen.count > 16);
	CHECK(!mad_rpc_open_port("mlx9", 1, NULL, 0) && strstr(seen.last, "choose a port of rxe0, rxe1"));
}

SCENARIO(causes_of_a_failed_open_that_the_guest_cannot_show)
{
	madx_set_log(remember, &seen);
	fake.layout = GSI_ONLY;
	CHECK(!mad_rpc_open_port2(NULL, 0, NULL, 0, 1) && strstr(seen.last, "offers no subnet management"));
	fake = (struct fake_settings){ .register_errno = EPROTONOSUPPORT };
	CHECK(!mad_rpc_open_port(NULL, 0, (int[]){ IB_SMI_CLASS }, 1) && strstr(seen.last, "offers no subnet management"));
	fake.open_errno = EMFILE;
	CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 3, 3 }));
	CHECK(!mad_rpc_open_port(NULL, 0, NULL, 0) && strstr(seen.last, "too many files are open"));
}

static void call_the_library(void *context, int level, const char *line)
{
	remember(context, level, line);
	madx_set_log(call_the_library, context);
	ask_nobody();
	errno = EDOM;
}

SCENARIO(the_handler_may_call_the_library)
{
	madx_set_log(call_the_library, &seen);
	ask_nobody();
	EQUAL(seen.count, 2);
	EQUAL(counter(port, "timeouts"), 3);
}

SCENARIO(null_restores_stderr)
{
	FILE *standard_error = tmpfile();
	dup2(fileno(standard_error), STDERR_FILENO);
	madx_set_log(remember, &seen);
	madx_set_log(NULL, NULL);
	ask_nobody();
	CHECK(!seen.count && lseek(STDERR_FILENO, 0, SEEK_CUR) > 0);
}

SCENARIO(counters_belong_to_their_port)
{
	madx_set_log(remember, &seen);
	struct ibmad_port *other = mad_rpc_open_port(NULL, 0, NULL, 0);
	ask_nobody();
	CHECK(counter(port, "sent") == 3 && counter(port, "retries") == 2 && counter(port, "timeouts") == 1);
	unsigned index = 0;
	for (; madx_counter_name(index); index++)
		EQUAL(madx_counter(other, index), 0);
	FAILS(madx_counter(port, index), 0, EINVAL);
}

int main(int argc, char **argv)
{
	if (argc > 1)
		return run_scenario(argc, argv);
	puts(madx_version());
	for (unsigned index = 0; madx_counter_name(index); index++)
		puts(madx_counter_name(index));
	return 0;
}
