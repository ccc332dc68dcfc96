/* Prints how opening, registering and the settings behave. */
#define _GNU_SOURCE
#include "probe.h"

#include <dlfcn.h>
#include <sys/wait.h>

#include "fake_umad.h"

/* Looked up, because older releases lack them. */
#define LATER(name) ((__typeof__(name) *)dlsym(RTLD_DEFAULT, #name))

static bool is_exiting;

static void show_call(const char *call)
{
	/* No device has an empty name, and a process that exits need not close. */
	if (strcmp(call, "open :0") && !(is_exiting && !strcmp(call, "close")))
		printf("call %s\n", call);
}

static void show_agents(const char *key, struct ibmad_port *port)
{
	printf("%s", key);
	for (int class = -1; port && class <= 256; class++)
		if (mad_rpc_class_agent(port, class) >= 0)
			printf(" %#x:%d", class, mad_rpc_class_agent(port, class));
	printf("\n");
}

/* On a virtual function programs pass it on as any other. */
static void use_missing_half(struct ibmad_port *port)
{
	uint8_t data[320] = { 0 };
	mad_rpc_set_timeout(port, 77);
	smp_mkey_set(port, 5);
	printf("half %d %d %d %" PRIu64 "\n", *(int *)port, mad_rpc_portid(port), mad_get_timeout(port, 0), smp_mkey_get(port));
	bool failed = !smp_query_via(data, &(ib_portid_t){ .lid = 1 }, 0x15, 0, 0, port);
	printf("query %d %d\n", failed, errno);
	failed = !mad_receive_via(data, 10, port);
	printf("receive %d %d\n", failed, errno);
}

static void open_every_way(const char *name, char *device, int number, int *classes, int count)
{
	CASE("open/%s", name);
	errno = 0;
	struct ibmad_port *port = mad_rpc_open_port(device, number, classes, count);
	printf("errno %d\n", port ? 0 : errno);
	show_agents("agents", port);
	if (port)
		mad_rpc_close_port(port);

	for (int enforce_smi = 0; enforce_smi < 2 && LATER(mad_rpc_open_port2); enforce_smi++) {
		CASE("pair/%s/%d", name, enforce_smi);
		errno = 0;
		struct ibmad_ports_pair *pair = LATER(mad_rpc_open_port2)(device, number, classes, count, enforce_smi);
		printf("errno %d\n", pair ? 0 : errno);
		if (!pair)
			continue;
		printf("names %s %s\n", pair->smi.ca_name, pair->gsi.ca_name);
		show_agents("smi", pair->smi.port);
		if (fake.layout == GSI_ONLY)
			use_missing_half(pair->smi.port);
		show_agents("gsi", pair->gsi.port);
		LATER(mad_rpc_close_port2)(pair);
	}

	int status;
	CASE("init/%s", name);
	if (!fork()) {
		errno = 0;
		is_exiting = true;
		madrpc_init(device, number, classes, count);
		printf("agent %d\n", mad_class_agent(IB_SA_CLASS));
		exit(0);
	}
	wait(&status);
	printf("exit %d\n", WEXITSTATUS(status));
}

static void probe_opening(void)
{
	int usual[256] = { 0x01, 0x81, 0x03, 0x04, 0x21 };
	open_every_way("default", NULL, 0, usual, 5);
	open_every_way("named", "rxe1", 1, usual, 5);
	open_every_way("no classes", NULL, 0, NULL, 0);
	open_every_way("no such device", "mlx9", 1, usual, 5);
	open_every_way("no such port", NULL, 9, usual, 5);
	open_every_way("unknown class", NULL, 0, (int[]){ 3, 7 }, 2);
	open_every_way("class 256", NULL, 0, (int[]){ 256 }, 1);
	open_every_way("too many", NULL, 0, usual, 256);
	for (fake.layout = SPLIT_DEVICES; fake.layout <= NO_DEVICE; fake.layout++)
		open_every_way((char *[]){ "", "split", "gsi only", "no device" }[fake.layout], NULL, 0, usual, 5);
	fake = (struct fake_settings){ .on_call = show_call, .open_errno = EACCES };
	open_every_way("no permission", NULL, 0, usual, 5);
	fake = (struct fake_settings){ .on_call = show_call, .register_errno = EPROTONOSUPPORT };
	open_every_way("registration refused", NULL, 0, usual, 5);
	fake.register_errno = 0;
}

static void probe_registering(void)
{
	long methods[16 / sizeof(long)] = { 0x42, 0x100 };
	for (int class = 0; class < 256; class++) {
		CASE("register/%#x", class);
		struct ibmad_port *port = mad_rpc_open_port(NULL, 0, (int[]){ 0x04 }, 1);
		printf("server %d\n", mad_register_server_via(class, class % 2, class % 3 ? methods : NULL, 0xabcdef, port));
		printf("again %d\n", mad_register_server_via(class, 0, methods, 0xabcdef, port));
		printf("client %d\n", mad_register_client_via(class, class % 4 == 3, port));
		show_agents("agents", port);
		mad_rpc_close_port(port);
	}
}

static void probe_settings(void)
{
	setenv("LIBIBMAD_DEBUG_LEVEL", " 0", 1);
	ibdebug = 5;
	CASE("settings");
	struct ibmad_port *port = mad_rpc_open_port(NULL, 0, (int[]){ 0x81 }, 1);
	printf("ibdebug %d\n", ibdebug);
	for (int round = 0; round < 200; round++) {
		int value = (int)below(5) - 1, call = below(4);
		if (call == 0)
			printf("set %d\n", madrpc_set_retries(value));
		else if (call == 1)
			printf("set %d\n", madrpc_set_timeout(value));
		else
			(call == 2 ? mad_rpc_set_retries : mad_rpc_set_timeout)(port, value);
		printf("now %d %d %d\n", mad_get_retries(port), mad_get_timeout(port, 0), mad_get_timeout(port, value));
	}

	uint8_t data[64] = { 0 }, saved[300];
	CASE("negative tries");
	madrpc_show_errors(1);
	mad_rpc_set_retries(port, -2);
	bool answered = smp_query_via(data, &(ib_portid_t){ 0 }, 0x15, 0, 50, port);
	printf("result %d %d\n", answered, errno);

	CASE("save_mad");
	mad_rpc_set_retries(port, 1);
	fake.fabric = fake_bounce;
	madrpc_save_mad(memset(saved, 0x77, sizeof saved), 40);
	for (int attribute = 0x10; attribute < 0x12; attribute++)
		smp_query_via(data, &(ib_portid_t){ 0 }, attribute, 0, 5000, port);
	show_bytes("saved", memset(saved + 8, 0, 8) - 8, sizeof saved);
}

int main(void)
{
	start_transcript();
	fake.on_call = show_call;
	probe_opening();
	probe_registering();
	probe_settings();
	return 0;
}
