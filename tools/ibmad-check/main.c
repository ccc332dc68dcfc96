/*
 * ibmad-check: asks a sample of the fabric the same questions through the C library and through
 * this one. docs/check.md describes it.
 *
 * This process loads neither library. Each runs in a worker, which is this program started again
 * (worker*.c), so that a crash or a hang is only a failed check.
 *
 * The program is written in C because it must call both libraries as a C program does.
 */
#include <signal.h>

#include "checks.h"
#include "options.h"
#include "report.h"
#include "search.h"
#include "worker.h"

static _Noreturn void fail(const char *check, const struct library *library)
{
	report_check(check, FAILED, "%s: %s", library->path, library->trouble);
	finish_report();
}

static void find_libraries(void)
{
	bool has_ours = find_our_library(), has_theirs = find_c_library();
	if (!has_ours || !has_theirs)
		cannot_run("%s", has_ours ? c_library.trouble : our_library.trouble);
}

static void load_libraries(void)
{
	static const char name[] = "libraries";
	/* Without this test, a worker that cannot start would be taken for a library that fails. */
	if (access(THIS_PROGRAM, X_OK))
		cannot_run("cannot start " THIS_PROGRAM ": %m; is /proc mounted?");
	enum outcome ours = load_library(&our_library), theirs = load_library(&c_library);
	if (ours == REFUSED || theirs == REFUSED) {
		const struct library *refused = ours == REFUSED ? &our_library : &c_library;
		cannot_run("cannot load %s: %s", refused->path, refused->trouble);
	}
	if (ours == WORKER_LOST || theirs == WORKER_LOST)
		fail(name, ours == WORKER_LOST ? &our_library : &c_library);
	report_check(name, PASSED, "the loader binds each process to its own library, named below");
}

static void open_ports(void)
{
	static const char name[] = "open";
	/* Both libraries open the port in the way that the stock tools of the C library's release do. */
	options.port.as_pair = c_library.identity.opens_pairs;
	enum outcome theirs = open_library_port(&c_library), ours = open_library_port(&our_library);
	const struct adapter *their_port = &c_library.adapter, *our_port = &our_library.adapter;
	/* If both fail, the report quotes this library, which names the cause more exactly. */
	if (theirs != DONE && ours == REFUSED)
		cannot_run("cannot open the port: %s", our_library.trouble);
	if (theirs == REFUSED && ours == DONE)
		cannot_run("the C library cannot open the port, though this library can: %s", c_library.trouble);
	if (theirs != DONE || ours != DONE)
		fail(name, ours != DONE ? &our_library : &c_library);
	if (strcmp(their_port->device, our_port->device) || their_port->port != our_port->port) {
		report_check(name, FAILED, "the C library chose %s port %d, this library %s port %d", their_port->device, their_port->port,
			     our_port->device, our_port->port);
		finish_report();
	}
	if (our_port->lacks_pkey)
		cannot_run("-Y names index %u, where %s port %d has no P_Key", options.port.pkey_index, our_port->device, our_port->port);
	report_check(name, PASSED, "%s port %d", our_port->device, our_port->port);
}

int main(int argc, char **argv)
{
	if (argc == 4 && !strcmp(argv[1], WORKER_ARGUMENT))
		return run_worker(argv[2], atoi(argv[3]));
	read_options(argc, argv);
	/* If SIGCHLD was inherited as ignored, waitpid() could not tell how a worker ended. */
	signal(SIGCHLD, SIG_DFL);
	find_libraries();
	if (!check_exports() || options.checks_only_exports)
		finish_report();
	load_libraries();
	open_ports();
	struct sample sample = take_sample();
	run_checks(&sample);
	finish_report();
}
