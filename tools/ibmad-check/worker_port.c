/* Opening the port, and what the kernel says of its adapter. */
#include "worker.h"

#include <fcntl.h>

struct open_port port;

/* A log callback that keeps the line in which this library explains a failed open. */
static void keep_cause(void *answer, int level, const char *line)
{
	static const char tag[] = " libibmad: ";
	const char *cause = strstr(line, tag);
	(void)level;
	fprintf(stderr, "%s\n", line);
	if (cause)
		append_text(answer, "%s", cause + strlen(tag));
}

/* This uses open() and not fopen(), because ibsim can redirect only the former to its simulated sysfs. */
static void read_sysfs(const char *device, const char *name, char *text, size_t size)
{
	char path[PATH_MAX];
	snprintf(path, sizeof path, "/sys/class/infiniband/%s/%s", device, name);
	int file = open(path, O_RDONLY);
	if (file < 0)
		return;
	if (read(file, text, size - 1) > 0)
		text[strcspn(text, "\n")] = 0;
	close(file);
}

/* An unused entry of the P_Key table holds partition 0. The top bit of a key only tells a full member from a limited one. */
static bool has_pkey(const struct adapter *adapter, unsigned index)
{
	char name[48], key[16] = "";
	snprintf(name, sizeof name, "ports/%d/pkeys/%u", adapter->port, index);
	read_sysfs(adapter->device, name, key, sizeof key);
	return strtoul(key, NULL, 16) & 0x7fff;
}

static void describe_adapter(const char *device, int number, struct answer *answer)
{
	struct adapter adapter = { 0 };
	struct umad_port_head found;
	char path[PATH_MAX], driver[PATH_MAX];
	if (!lib.umad_get_port(device, number, &found)) {
		memcpy(adapter.device, found.device, sizeof adapter.device - 1);
		adapter.port = found.number;
		lib.umad_release_port(&found);
		read_sysfs(adapter.device, "hca_type", adapter.model, sizeof adapter.model);
		read_sysfs(adapter.device, "fw_ver", adapter.firmware, sizeof adapter.firmware);
		read_sysfs(adapter.device, "device/driver/module/version", adapter.driver_version, sizeof adapter.driver_version);
		snprintf(path, sizeof path, "/sys/class/infiniband/%s/device/driver", adapter.device);
		if (realpath(path, driver))
			snprintf(adapter.driver, sizeof adapter.driver, "%.63s", basename(driver));
	}
	adapter.lacks_pkey = port.pkey_index && !has_pkey(&adapter, port.pkey_index);
	set_data(answer, &adapter, sizeof adapter);
}

void open_port(const struct question *question, struct answer *answer)
{
	int classes[] = { IB_SMI_CLASS, IB_SMI_DIRECT_CLASS, IB_SA_CLASS, IB_PERFORMANCE_CLASS };
	struct port_choice choice = question->port;
	char *device = *choice.device ? choice.device : NULL;
	if (lib.madx_set_log)
		lib.madx_set_log(keep_cause, answer);
	if (choice.as_pair && lib.mad_rpc_open_port2) {
		struct ibmad_ports_pair *pair = lib.mad_rpc_open_port2(device, choice.number, classes, COUNT(classes), 1);
		if (pair) {
			port = (struct open_port){ .smi = pair->smi.port, .gsi = pair->gsi.port };
			device = pair->gsi.ca_name;
		}
	} else {
		port.smi = port.gsi = lib.mad_rpc_open_port(device, choice.number, classes, COUNT(classes));
	}
	if (!port.gsi)
		set_failed(answer, errno);
	if (lib.madx_set_log)
		lib.madx_set_log(NULL, NULL);
	if (!port.gsi)
		return;

	port.timeout_ms = choice.timeout_ms;
	port.pkey_index = choice.pkey_index;
	lib.mad_rpc_set_timeout(port.smi, choice.timeout_ms);
	lib.mad_rpc_set_timeout(port.gsi, choice.timeout_ms);
	lib.smp_mkey_set(port.smi, choice.m_key);
	describe_adapter(device, choice.number, answer);
}

void query_link(const struct question *question, struct answer *answer)
{
	int link = lib.madx_port_link(port.smi);
	(void)question;
	if (link < 0)
		set_failed(answer, errno);
	else
		set_data(answer, &link, sizeof link);
}
