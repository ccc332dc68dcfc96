/* Runs the steps of one program, with the signals and child processes that they ask for. */
#include "runner.h"

#include <infiniband/mad.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "sysfs.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

enum { MOST_STEPS = 90 };
/* How long the handler "stall" takes. It stands for SIGSTOP too. */
#define STALL (3 * SECOND)

struct step current;
struct ibmad_port *port;
struct program_state *state;
static sigjmp_buf watchdog;
static bool is_child;

bool starts_with(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

/* Returns the option's value, which ends at the next space, or null. */
const char *option(const char *line, const char *name)
{
	for (const char *space = strchr(line, ' '); space; space = strchr(space + 1, ' '))
		if (starts_with(space + 1, name) && space[1 + strlen(name)] == '=')
			return space + 2 + strlen(name);
	return NULL;
}

bool option_is(const char *line, const char *name, const char *value)
{
	const char *found = option(line, name);
	return found && starts_with(found, value) && strcspn(found, " ") == strlen(value);
}

double number_option(const char *line, const char *name, double otherwise) { return option(line, name) ? atof(option(line, name)) : otherwise; }

int descriptor_of_port(void) { return port ? mad_rpc_portid(port) : madrpc_portid(); }

static void note_result(struct result result) { note("end %s %d %d %08x", result.succeeded ? "ok" : "failed", errno, result.stamp, result.digest); }

static void query_in_handler(void)
{
	struct step interrupted = current;
	current = (struct step){ interrupted.number + HANDLER_STEP, "call function=smp_query lid=9 timeout=100" };
	note("begin %d", is_child ? getpid() : 0);
	note_result(make_call(current.line));
	current = interrupted;
}

static void on_signal(int number)
{
	int cause = errno;
	(void)number;
	note("signal");
	if (option_is(current.line, "handler", "kill") && is_child)
		note("end left 0 0 0"), _exit(0);
	if (option_is(current.line, "handler", "jump") || option_is(current.line, "handler", "kill"))
		siglongjmp(watchdog, 1);
	if (option_is(current.line, "handler", "query"))
		query_in_handler();
	if (option_is(current.line, "handler", "stall"))
		pass_time(STALL);
	note("resumed");
	errno = cause;
}

static struct result open_port(bool is_global)
{
	int classes[] = { IB_SMI_CLASS, IB_SMI_DIRECT_CLASS, IB_SA_CLASS, IB_PERFORMANCE_CLASS, IB_BOARD_MGMT_CLASS, IB_CC_CLASS,
			  0x0a, IB_VENDOR_OPENIB_PING_CLASS, IB_VENDOR_OPENIB_SYSSTAT_CLASS };
	int count = sizeof classes / sizeof *classes;
	if (is_global)
		madrpc_init(SYSFS_ADAPTER, 1, classes, count);
	else if (!(port = mad_rpc_open_port(SYSFS_ADAPTER, 1, classes, count)))
		abort();
	if ((port ? mad_register_server_via(SERVER_CLASS, 1, NULL, SERVER_OUI, port) : mad_register_server(SERVER_CLASS, 1, NULL, SERVER_OUI)) < 0)
		abort();
	state->reply.is_pending = state->request.is_pending = false;
	return (struct result){ true, 0, 0 };
}

static struct result reopen_port(void)
{
	mad_rpc_close_port(port);
	note("closed %d", open_descriptors());
	return open_port(false);
}

static void change_settings(const char *line)
{
	int tries = number_option(line, "tries", 0), timeout = number_option(line, "timeout", 0);
	if (tries)
		port ? mad_rpc_set_retries(port, tries) : (void)madrpc_set_retries(tries);
	if (timeout)
		port ? mad_rpc_set_timeout(port, timeout) : (void)madrpc_set_timeout(timeout);
}

static struct result perform(const char *line)
{
	if (starts_with(line, "open"))
		return configure_kernel(line), open_port(option_is(line, "port", "global"));
	if (starts_with(line, "reopen") && port)
		return reopen_port();
	if (starts_with(line, "call"))
		return make_call(line);
	if (starts_with(line, "send"))
		return make_send(line);
	if (starts_with(line, "receive"))
		return receive(line);
	if (starts_with(line, "set"))
		change_settings(line);
	if (starts_with(line, "peer"))
		schedule_request(line);
	if (starts_with(line, "sleep"))
		pass_time(number_option(line, "for", 1) * MILLISECOND);
	return (struct result){ true, 0, 0 };
}

static void run_step(const struct step step)
{
	current = step;
	begin_step();
	note("begin %d", is_child ? getpid() : 0);
	if (sigsetjmp(watchdog, 1)) {
		note("end left 0 0 0");
		return;
	}
	const char *after = option(step.line, "signal");
	arm_signal(after ? now() + (nanos)(atof(after) * MILLISECOND) : NEVER, number_option(step.line, "point", 0),
		   number_option(step.line, "instructions", 0));
	errno = 0;
	if (option(step.line, "point"))
		signal_point();
	struct result result = perform(step.line);
	arm_signal(NEVER, 0, 0);
	note_result(result);
}

static void wait_for_child(pid_t child)
{
	int status;
	if (child < 0 || waitpid(child, &status, 0) != child)
		abort();
	if (status)
		give_up("crashes");
	if (has_given_up())
		_exit(0);
}

/* The steps between "fork" and "exit" run in a child, while the parent waits. */
void run_program(char *text)
{
	state = shared_memory(sizeof *state);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_RESTART }, NULL);
	bool is_for_child = false;
	int number = 1;
	for (char *line; number <= MOST_STEPS && (line = strsep(&text, "\n")) && *line; number++) {
		if (starts_with(line, "exit")) {
			if (is_child)
				return;
			is_for_child = false;
		} else if (starts_with(line, "fork") && !is_for_child) {
			pid_t child = fork();
			is_for_child = true;
			is_child = !child;
			if (is_child)
				prctl(PR_SET_PDEATHSIG, SIGKILL);
			else
				wait_for_child(child);
		} else if (is_for_child == is_child) {
			run_step((struct step){ number, line });
		}
	}
}
