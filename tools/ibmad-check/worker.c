/* A worker's loop, and the proof of which library serves it. */
#include "worker.h"

#include <dlfcn.h>
#include <link.h>
#include <stdarg.h>
#include <sys/socket.h>

struct calls lib;
static const char *library_path;
static int main_socket;
static double last_sent;

void set_failed(struct answer *answer, int error)
{
	answer->header.has_failed = true;
	answer->header.error = error;
}

/*
 * The C library's errno does not always tell a timeout: pma_query_via() leaves 0 when the last try ran its full time.
 * So any failure after a long wait counts as well. Our queue gives EHOSTUNREACH for a node that has just timed out.
 */
void finish_header(struct answer_header *header, double began)
{
	header->seconds = seconds_now() - began;
	header->is_lost = header->has_failed && !header->status &&
			  (header->error == ETIMEDOUT || header->error == EHOSTUNREACH || is_long_wait(header->seconds, port.timeout_ms));
}

void set_data(struct answer *answer, const void *data, size_t size)
{
	if (size > MAX_ANSWER) {
		set_failed(answer, EMSGSIZE);
		return;
	}
	if (size)
		memcpy(answer->data, data, size);
	answer->header.size = size;
}

void append_text(struct answer *answer, const char *format, ...)
{
	char *end = (char *)answer->data + answer->header.size;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(end, sizeof answer->data - answer->header.size, format, arguments);
	va_end(arguments);
	answer->header.size += strlen(end);
}

static void send_to_main(const void *message, size_t size)
{
	if (send(main_socket, message, size, MSG_NOSIGNAL) != (ssize_t)size)
		exit(1);
	last_sent = seconds_now();
}

void keep_alive(void)
{
	if (seconds_now() - last_sent > 1)
		send_to_main(&(struct answer_header){ .is_keepalive = true }, sizeof(struct answer_header));
}

/*
 * Returns the library's own function, provided that the loader gives the same one to the whole process.
 * Otherwise the library's calls to itself would run in another libibmad.
 */
static void *proven_call(void *library, const char *name, struct answer *answer)
{
	void *own = dlsym(library, name);
	if (!answer->header.has_failed && (!own || own != dlsym(RTLD_DEFAULT, name))) {
		set_failed(answer, ENOEXEC);
		append_text(answer, own ? "another library's %s comes before it" : "it has no %s", name);
	}
	return own;
}

static void name_file(const char *loaded_as, char file[PATH_MAX])
{
	if (!realpath(loaded_as, file))
		snprintf(file, PATH_MAX, "%s", loaded_as);
}

static void identify(const struct question *question, struct answer *answer)
{
	static struct identity identity;
	struct link_map *loaded;
	Dl_info umad;
	(void)question;
	/* The library is preloaded already. If the loader refused it, dlopen() fails too and gives the reason. */
	void *library = dlopen(library_path, RTLD_NOW);
	if (!library || dlinfo(library, RTLD_DI_LINKMAP, &loaded)) {
		set_failed(answer, ENOEXEC);
		append_text(answer, "%s", dlerror());
		return;
	}
#define PROVE(name) lib.name = proven_call(library, #name, answer);
	COMMON_CALLS(PROVE)
	if (dlsym(library, "madx_version")) {
		OUR_CALLS(PROVE)
	}
	if (dlsym(library, "mad_rpc_open_port2")) {
		PROVE(mad_rpc_open_port2)
	}
	library = RTLD_DEFAULT;
	UMAD_CALLS(PROVE)
	if (answer->header.has_failed)
		return;

	name_file(loaded->l_name, identity.file);
	if (dladdr(lib.umad_get_port, &umad))
		name_file(umad.dli_fname, identity.umad_file);
	snprintf(identity.version, sizeof identity.version, "%s", lib.madx_version ? lib.madx_version() : "");
	identity.opens_pairs = lib.mad_rpc_open_port2 != NULL;
	set_data(answer, &identity, sizeof identity);
}

int run_worker(const char *library, int socket)
{
	static task_fn *const tasks[] = {
		[IDENTIFY] = identify,
		[OPEN] = open_port,
		[LINK] = query_link,
		[LOCAL_PORT] = query_local_port,
		[SMP] = query_smp,
		[COUNTERS] = query_counters,
		[PATH_RECORD] = query_path_record,
		[NODE_RECORD] = query_node_record,
		[SA_TABLE] = query_sa_table,
		[SWEEP] = sweep_ports,
		[DECODE] = decode,
	};
	static struct answer answer;
	struct question question;
	library_path = library;
	main_socket = socket;
	while (recv(main_socket, &question, sizeof question, MSG_WAITALL) == sizeof question && question.task < COUNT(tasks)) {
		double began = last_sent = seconds_now();
		answer.header = (struct answer_header){ 0 };
		errno = 0;
		tasks[question.task](&question, &answer);
		finish_header(&answer.header, began);
		send_to_main(&answer, offsetof(struct answer, data) + answer.header.size);
	}
	return 0;
}
