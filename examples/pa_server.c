/*
 * A small performance administrator (PA) for Omni-Path, which opapaquery and pa_client can ask. It sweeps the ports' counters
 * again and again, and keeps the last sweeps as images. A client may freeze an image, to keep it for as long as its lease runs.
 * The fabric manager's own PA must be switched off.
 *
 *   cc pa_server.c -o pa_server $(pkg-config --cflags --libs libibmad) -libumad -pthread
 *   pa_server [-C DEVICE] [-P PORT] [-t TIMEOUT_MS] [SECONDS_BETWEEN_SWEEPS [SECONDS_OF_A_LEASE]]
 */
#include <pthread.h>

#include "pa_sweep.h"

enum { HISTORY = 4, MOST_FROZEN = 64 };
/* Marks the number under which an image was frozen, which is new each time. */
#define FROZEN (UINT64_C(1) << 62)

static struct ibmad_port *port;
static umad_port_t own;
static int interval_s, lease_s;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards history, leases and each image's holders */
static struct image *history[HISTORY];                   /* the latest first */
static struct lease {
	uint64_t number;
	struct image *image; /* null if the lease is free */
	double end;
} leases[MOST_FROZEN];

/* == Images and leases */

static void let_go(struct image **image)
{
	if (*image && !--(*image)->holders)
		free(*image);
	*image = NULL;
}

static void end_old_leases(void)
{
	double now = seconds_now();
	for (struct lease *lease = leases; lease < leases + MOST_FROZEN; lease++)
		if (lease->end < now)
			let_go(&lease->image);
}

static void publish(struct image *image)
{
	image->holders = 1;
	image->info.interval_s = htobe32(interval_s);
	pthread_mutex_lock(&lock);
	end_old_leases();
	let_go(&history[HISTORY - 1]);
	memmove(history + 1, history, (HISTORY - 1) * sizeof *history);
	history[0] = image;
	pthread_mutex_unlock(&lock);
}

/* Any use of a frozen image renews its lease, as in opa-fm. */
static struct lease *renew_lease(struct pa_image_id id)
{
	for (struct lease *lease = leases; lease < leases + MOST_FROZEN; lease++)
		if (lease->image && lease->number == be64toh(id.number)) {
			lease->end = seconds_now() + lease_s;
			return lease;
		}
	return NULL;
}

static struct pa_image_id image_id(uint64_t number, const struct image *image)
{
	return (struct pa_image_id){ .number = htobe64(number), .time = htobe32(be64toh(image->info.sweep_start)) };
}

/* Finds the image that a client means, and makes `id` name it exactly. */
static struct image *find_image(struct pa_image_id *id)
{
	const struct lease *lease = renew_lease(*id);
	if (lease && !id->offset) {
		*id = image_id(lease->number, lease->image);
		return lease->image;
	}
	uint64_t number = lease ? lease->image->number : be64toh(id->number) ?: history[0]->number;
	for (int age = 0; age < HISTORY && history[age] && number < FROZEN; age++)
		if (history[age]->number == number + (int32_t)be32toh(id->offset)) {
			*id = image_id(history[age]->number, history[age]);
			return history[age];
		}
	return NULL;
}

/* == Answers. Each of these either answers and returns 0, or returns the status to refuse the request with. */

union query {
	struct pa_image_id image;
	struct pa_group_request group;
	struct pa_port_counters port;
};

static int answer(struct madx_request *request, const void *records, size_t count, size_t size)
{
	/* opapaquery refuses a record size outside a table. */
	size_t record_size = request->method == IB_MAD_METHOD_GET_TABLE ? size : 0;
	/* Of the failures that can happen here, only this one leaves the request alive. */
	return madx_answer(request, 0, records, count * size, record_size) && errno == ENOMEM ? PA_NO_RESOURCES : 0;
}

static int class_port_info(struct madx_request *request, union query *query)
{
	enum { OMNI_PATH_VERSION = 0x80, ONE_SECOND = 18 };
	(void)query;
	return answer(request, (uint8_t[80]){ OMNI_PATH_VERSION, OMNI_PATH_VERSION, [7] = ONE_SECOND }, 1, 80);
}

enum group { ALL, HOSTS, SWITCHES, GROUPS };
static const struct pa_group_name group_names[GROUPS] = { { "All" }, { "HFIs" }, { "SWs" } };

static int group_list(struct madx_request *request, union query *query)
{
	(void)query;
	return answer(request, group_names, GROUPS, sizeof *group_names);
}

static int group_config(struct madx_request *request, union query *query)
{
	const struct image *image = find_image(&query->group.image);
	enum group group = ALL;
	while (group < GROUPS && strncmp(group_names[group].text, query->group.name.text, sizeof *group_names))
		group++;
	if (!image || group == GROUPS)
		return image ? PA_NO_GROUP : PA_NO_IMAGE;
	struct pa_group_port *members = calloc(image->count + 1, sizeof *members), *next = members;
	if (!members)
		return PA_NO_RESOURCES;
	for (const struct swept_port *swept = image->ports; swept < image->ports + image->count; swept++)
		if (group == ALL || group == (swept->node.type == IB_NODE_SWITCH ? SWITCHES : HOSTS)) {
			*next = (struct pa_group_port){ .image = query->group.image, .guid = swept->node.guid, .lid = swept->node.lid, .port = swept->number };
			memcpy(next++->description, swept->node.description, sizeof members->description - 1);
		}
	int status = answer(request, members, next - members, sizeof *members);
	free(members);
	return status;
}

static int port_counters(struct madx_request *request, union query *query)
{
	struct pa_port_counters *record = &query->port;
	uint32_t flags = be32toh(record->flags);
	/* Counters that a client may clear are not kept. */
	if (!record->lid || flags & PA_USER_COUNTERS)
		return PA_INVALID_PARAMETER;
	const struct image *image = find_image(&record->image);
	const struct swept_port *swept = image ? find_port(image, be32toh(record->lid), record->port) : NULL;
	if (!swept)
		return image ? PA_NO_PORT : PA_NO_IMAGE;
	if (flags & PA_DELTA ? !swept->has_change : !swept->has_answered)
		return PA_BAD_DATA;
	record->flags = htobe32((flags & PA_DELTA) | (swept->was_cleared ? PA_UNEXPECTED_CLEAR : 0));
	record->counters = flags & PA_DELTA ? swept->change : swept->total;
	return answer(request, record, 1, sizeof *record);
}

static int image_info(struct madx_request *request, union query *query)
{
	const struct image *image = find_image(&query->image);
	if (!image)
		return PA_NO_IMAGE;
	struct pa_image_info info = image->info;
	info.image = query->image;
	return answer(request, &info, 1, sizeof info);
}

static int freeze_image(struct madx_request *request, union query *query)
{
	static uint64_t last_number = FROZEN;
	struct image *image = find_image(&query->image);
	struct lease *lease = leases;
	while (lease < leases + MOST_FROZEN && lease->image)
		lease++;
	if (!image || lease == leases + MOST_FROZEN)
		return image ? PA_NO_RESOURCES : PA_NO_IMAGE;
	image->holders++;
	*lease = (struct lease){ ++last_number, image, seconds_now() + lease_s };
	query->image = image_id(lease->number, image);
	return answer(request, &query->image, 1, sizeof query->image);
}

static int renew_or_release_image(struct madx_request *request, union query *query)
{
	struct lease *lease = renew_lease(query->image);
	if (!lease)
		return PA_NO_IMAGE;
	query->image = image_id(lease->number, lease->image);
	if (request->attrid == PA_RELEASE_IMAGE)
		let_go(&lease->image);
	return answer(request, &query->image, 1, sizeof query->image);
}

static const struct handler {
	struct madx_route route;
	size_t query_size;
	int (*answer)(struct madx_request *request, union query *query);
} handlers[] = {
	{ { IB_MAD_METHOD_GET, PA_CLASS_PORT_INFO }, 0, class_port_info },
	{ { IB_MAD_METHOD_GET_TABLE, PA_GROUP_LIST }, 0, group_list },
	{ { IB_MAD_METHOD_GET_TABLE, PA_GROUP_CONFIG }, sizeof(struct pa_group_request), group_config },
	{ { IB_MAD_METHOD_GET, PA_PORT_COUNTERS }, offsetof(struct pa_port_counters, counters), port_counters },
	{ { IB_MAD_METHOD_GET_TABLE, PA_IMAGE_INFO }, sizeof(struct pa_image_id), image_info },
	{ { IB_MAD_METHOD_SET, PA_FREEZE_IMAGE }, sizeof(struct pa_image_id), freeze_image },
	{ { IB_MAD_METHOD_SET, PA_RENEW_IMAGE }, sizeof(struct pa_image_id), renew_or_release_image },
	{ { IB_MAD_METHOD_SET, PA_RELEASE_IMAGE }, sizeof(struct pa_image_id), renew_or_release_image },
};

/* The library has refused every other attribute, and dropped what came from outside the management partition. */
static void handle(struct madx_request *request)
{
	const struct handler *handler = handlers;
	while (handler->route.attrid != request->attrid)
		handler++;
	union query query;
	memset(&query, 0, sizeof query);
	int status = PA_INVALID_PARAMETER;
	if (request->size >= handler->query_size) {
		memcpy(&query, request->data, handler->query_size);
		pthread_mutex_lock(&lock);
		end_old_leases();
		status = history[0] ? handler->answer(request, &query) : PA_UNAVAILABLE;
		pthread_mutex_unlock(&lock);
	}
	if (status && madx_answer(request, status, NULL, 0, 0) && errno == ENOMEM)
		madx_drop(request);
}

/* == Sweeping */

/* The record has a lease too, so clients stop coming some time after this program has ended. */
static void announce(const ib_portid_t *sa)
{
	enum { BY_ID = 1, BY_GID = 2, BY_PKEY = 4, BY_LEASE = 0x10, BY_NAME = 0x40, BY_VERSION = 0x80, BY_ROLE = 0x100 };
	struct service_record service = {
		.id = htobe64(PA_SERVICE_ID), .gid = { own.gid_prefix, own.port_guid }, .pkey = htobe16(MANAGEMENT_PKEY),
		.lease_s = htobe32(60 + 2 * interval_s), .name = "pa_server", .version = PA_VERSION, .role = PA_PRIMARY,
	};
	ib_rpc_t rpc = {
		.mgtclass = IB_SA_CLASS, .method = IB_MAD_METHOD_SET, .attr.id = IB_SA_ATTR_SERVICERECORD,
		.mask = BY_ID | BY_GID | BY_PKEY | BY_LEASE | BY_NAME | BY_VERSION | BY_ROLE, .dataoffs = IB_SA_DATA_OFFS, .datasz = sizeof service,
	};
	struct madx_reply *reply = madx_call(port, &rpc, sa, &service);
	if (reply_fault(reply))
		warnx("cannot register with the SA: %s", reply_fault(reply));
	madx_reply_free(reply);
}

/* The SA is looked up for each sweep, since another subnet manager may have taken over. */
static ib_portid_t find_sa(void)
{
	umad_port_t now;
	if (umad_get_port(own.ca_name, own.portnum, &now))
		errx(1, "the port is gone");
	ib_portid_t sa = { .lid = now.sm_lid, .sl = now.sm_sl, .qp = 1, .qkey = IB_DEFAULT_QP1_QKEY };
	umad_release_port(&now);
	return sa;
}

static void *keep_sweeping(void *queue)
{
	for (;; sleep(interval_s)) {
		ib_portid_t sa = find_sa();
		struct image *image = sweep(port, queue, &sa, history[0]); /* only this thread changes the history */
		if (!image)
			continue;
		publish(image);
		announce(&sa);
		printf("image %" PRIu64 ": %zu ports, %" PRIu32 " silent\n", image->number, image->count, be32toh(image->info.silent_ports));
		fflush(stdout);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	struct options options = read_options(argc, argv, "[SECONDS_BETWEEN_SWEEPS [SECONDS_OF_A_LEASE]]", 0, 2);
	interval_s = options.argument ?: 10;
	lease_s = (argc - optind == 2 ? number(argv[optind + 1], 86400) : 0) ?: 60;
	port = open_omni_path_port(options, &own);

	struct madx_route routes[COUNT(handlers)];
	for (size_t i = 0; i < COUNT(handlers); i++)
		routes[i] = handlers[i].route;
	struct madx_server *server = madx_server_open(port, PA_CLASS | MADX_OMNI_PATH, PA_OUI, routes, COUNT(routes));
	if (!server)
		err(1, "cannot serve (is another PA on this port?)");
	/* opapaquery gives a whole table one second, so a lost segment must be sent again well within that. */
	madx_server_set(server, MADX_ACK_TIMEOUT_MS, 200);
	madx_server_set(server, MADX_RESENDS, 20);
	pthread_t sweeper;
	if ((errno = pthread_create(&sweeper, NULL, keep_sweeping, madx_queue_open(port))))
		err(1, "cannot start sweeping");

	for (struct madx_request *request; (request = madx_server_next(server, -1)) || errno == EINTR;)
		if (request)
			handle(request);
	err(1, "cannot read the port");
}
