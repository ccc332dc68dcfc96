/* Starting workers, asking them at a limited rate, and surviving their crashes and hangs. */
#include "process.h"

#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "options.h"

struct library c_library = { .name = "the C library" }, our_library = { .name = "this library" };
static struct answer scratch;

/* The longest question is a table, with 3 tries of 3 timeouts each. The rest is for a busy machine. */
static int hang_limit_ms(void)
{
	return 10 * options.port.timeout_ms + 10000;
}

/* Preloading, unlike dlopen(), puts the library ahead of any other libibmad that the process has. */
static void preload(const char *path)
{
	const char *others = getenv("LD_PRELOAD") ?: "";
	char *list;
	/* LD_PRELOAD has no way to quote its separators. */
	int length = strpbrk(path, " :") ? asprintf(&list, "/proc/self/fd/%d %s", open(path, O_RDONLY), others) :
					   asprintf(&list, "%s %s", path, others);
	if (length < 0 || setenv("LD_PRELOAD", list, 1))
		_exit(127);
}

static void become_worker(const char *path, int socket)
{
	char number[16];
	/* The socket takes any free descriptor, since the loader may be using a fixed one for LD_DEBUG_OUTPUT. */
	snprintf(number, sizeof number, "%d", fcntl(socket, F_DUPFD, STDERR_FILENO + 1));
	int nothing = open("/dev/null", O_WRONLY);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	dup2(options.is_verbose ? STDERR_FILENO : nothing, STDOUT_FILENO);
	dup2(STDOUT_FILENO, STDERR_FILENO);
	/* More tries would make a call last so long that it counts as a hang. */
	unsetenv("LIBIBMAD_RETRIES");
	preload(path);
	execl(THIS_PROGRAM, "ibmad-check", WORKER_ARGUMENT, path, number, (char *)NULL);
	_exit(127);
}

static void start_worker(struct library *library)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) || (library->worker = fork()) < 0)
		err(EXIT_CANNOT_RUN, "cannot start a process");
	if (!library->worker)
		become_worker(library->path, ends[1]);
	close(ends[1]);
	library->socket = ends[0];
}

enum reading { COMPLETE, CLOSED, SILENT };

static enum reading receive(int socket, void *buffer, size_t size)
{
	for (size_t have = 0; have < size;) {
		if (!poll(&(struct pollfd){ .fd = socket, .events = POLLIN }, 1, hang_limit_ms()))
			return SILENT;
		ssize_t got = recv(socket, (char *)buffer + have, size - have, 0);
		if (got <= 0)
			return CLOSED;
		have += got;
	}
	return COMPLETE;
}

/* A worker that hangs in the kernel may outlive SIGKILL, so that one is not waited for. */
static int end_worker(struct library *library, enum reading last)
{
	int status = 0;
	kill(library->worker, SIGKILL);
	waitpid(library->worker, &status, last == SILENT ? WNOHANG : 0);
	close(library->socket);
	library->worker = 0;
	return status;
}

void stop_worker(struct library *library)
{
	char byte;
	if (!library->worker)
		return;
	/* The worker exits when its socket ends. A killed one would keep its place among ibsim's ten clients. */
	shutdown(library->socket, SHUT_WR);
	end_worker(library, receive(library->socket, &byte, 1));
}

static bool exchange(struct library *library, const struct question *question, struct answer *answer)
{
	enum reading reading = send(library->socket, question, sizeof *question, MSG_NOSIGNAL) == sizeof *question ? COMPLETE : CLOSED;
	for (answer->header.is_keepalive = true; reading == COMPLETE && answer->header.is_keepalive;)
		reading = receive(library->socket, &answer->header, sizeof answer->header);
	if (reading == COMPLETE)
		reading = answer->header.size > MAX_ANSWER ? CLOSED : receive(library->socket, answer->data, answer->header.size);
	if (reading == COMPLETE) {
		answer->data[answer->header.size] = 0;
		return true;
	}

	int status = end_worker(library, reading);
	if (reading == SILENT)
		snprintf(library->trouble, sizeof library->trouble, "%s hung for %d s", library->name, hang_limit_ms() / 1000);
	else if (WIFSIGNALED(status))
		snprintf(library->trouble, sizeof library->trouble, "%s crashed (%s)", library->name, strsignal(WTERMSIG(status)));
	else
		snprintf(library->trouble, sizeof library->trouble, "%s ended its process with status %d", library->name, WEXITSTATUS(status));
	return false;
}

/* Runs IDENTIFY or OPEN. Their answer is a struct for `result` or, after a failure, the cause in words. */
static enum outcome prepare(struct library *library, const struct question *question, void *result, size_t size)
{
	if (!exchange(library, question, &scratch))
		return WORKER_LOST;
	if (!scratch.header.has_failed) {
		memcpy(result, scratch.data, size);
		return DONE;
	}
	const char *cause = scratch.header.size ? (char *)scratch.data : scratch.header.error ? strerror(scratch.header.error) : "it gives no cause";
	snprintf(library->trouble, sizeof library->trouble, "%.*s", PATH_MAX, cause);
	stop_worker(library);
	return REFUSED;
}

enum outcome load_library(struct library *library)
{
	start_worker(library);
	return prepare(library, &(struct question){ .task = IDENTIFY }, &library->identity, sizeof library->identity);
}

enum outcome open_library_port(struct library *library)
{
	return prepare(library, &(struct question){ .task = OPEN, .port = options.port }, &library->adapter, sizeof library->adapter);
}

/* The time from which the rate allows the next request. */
static double next_allowed;

/* Sleeps until the rate allows more requests. Unused time is not saved up, so no burst follows a pause. */
static void keep_rate(size_t requests)
{
	double now = seconds_now(), pause = next_allowed > now ? next_allowed - now : 0;
	nanosleep(&(struct timespec){ .tv_sec = pause, .tv_nsec = (pause - (time_t)pause) * 1e9 }, NULL);
	next_allowed = seconds_now() + (double)requests / options.rate;
}

bool ask(struct library *library, const struct question *question, struct answer *answer)
{
	enum { LOCAL_PORT_REQUESTS = 3 };
	if (!library->worker && (load_library(library) != DONE || open_library_port(library) != DONE))
		return false;
	if (question->task != DECODE)
		keep_rate(question->task == SWEEP ? question->port_count : question->task == LOCAL_PORT ? LOCAL_PORT_REQUESTS : 1);
	bool has_answered = exchange(library, question, answer);
	/* A lost question may have gone out once for each try, and one that bounces does so at once. */
	if (has_answered && answer->header.is_lost)
		next_allowed += (MAD_DEF_RETRIES - 1.0) / options.rate;
	return has_answered;
}
