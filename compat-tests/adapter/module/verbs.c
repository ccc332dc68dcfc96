// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* This file implements just enough verbs for the kernel's MAD layer: one port with QP0 and QP1. */
#include <linux/version.h>
#include <rdma/ib_smi.h>

#include "adapter.h"

struct vib_pd { struct ib_pd core; };
struct vib_context { struct ib_ucontext core; };
struct vib_qp { struct ib_qp core; };
struct vib_ah { struct ib_ah core; struct rdma_ah_attr address; };
struct vib_cq { struct ib_cq core; struct list_head done; bool is_armed; };

#define adapter_of(pointer) container_of(pointer, struct vib_adapter, device)
#define cq_of(pointer) container_of(pointer, struct vib_cq, core)
#define ah_of(pointer) container_of(pointer, struct vib_ah, core)

static struct vib_port port_of(struct ib_device *device)
{
	struct vib_adapter *adapter = adapter_of(device);

	guard(spinlock_irqsave)(&adapter->lock);
	return adapter->port;
}

static int query_device(struct ib_device *device, struct ib_device_attr *attr, struct ib_udata *udata)
{
	attr->sys_image_guid = device->node_guid;
	attr->kernel_cap_flags = IBK_LOCAL_DMA_LKEY;
	attr->max_pkeys = VIB_PKEYS;
	return 0;
}

static int query_port(struct ib_device *device, u32 number, struct ib_port_attr *attr)
{
	struct vib_port port = port_of(device);

	*attr = (struct ib_port_attr){
		.state = port.state, .phys_state = port.physical_state, .port_cap_flags = port.capabilities,
		.lid = port.lid, .lmc = port.lmc, .sm_lid = port.sm_lid, .sm_sl = port.sm_sl,
		.active_width = port.width, .active_speed = port.speed, .max_mtu = IB_MTU_2048, .active_mtu = IB_MTU_2048,
		.gid_tbl_len = 1, .pkey_tbl_len = VIB_PKEYS,
	};
	return 0;
}

static int get_port_immutable(struct ib_device *device, u32 number, struct ib_port_immutable *fixed)
{
	static const u32 capabilities[] = {
		[VIB_INFINIBAND] = RDMA_CORE_PORT_IBA_IB,
		[VIB_VIRTUAL_FUNCTION] = (RDMA_CORE_PORT_IBA_IB & ~RDMA_CORE_CAP_IB_SMI) | RDMA_CORE_CAP_IB_GRH_REQUIRED,
		[VIB_OMNI_PATH] = RDMA_CORE_PORT_INTEL_OPA,
	};
	u32 link = port_of(device).link;

	if (link >= ARRAY_SIZE(capabilities))
		return -EINVAL;
	*fixed = (struct ib_port_immutable){
		.gid_tbl_len = 1, .pkey_tbl_len = VIB_PKEYS,
		.core_cap_flags = capabilities[link], .max_mad_size = vib_mad_size(adapter_of(device)),
	};
	return 0;
}

static int query_gid(struct ib_device *device, u32 number, int index, union ib_gid *gid)
{
	struct vib_port port = port_of(device);

	memcpy(gid, port.gid, sizeof(*gid));
	return 0;
}

static int query_pkey(struct ib_device *device, u32 number, u16 index, u16 *pkey)
{
	if (index >= VIB_PKEYS)
		return -EINVAL;
	*pkey = port_of(device).pkeys[index];
	return 0;
}

static struct vib_work *new_message(enum vib_kind kind, gfp_t flags)
{
	struct vib_work *work = kzalloc(struct_size(work, message, 1), flags);

	if (work)
		work->message->kind = kind;
	return work;
}

/* ib_umad calls this when the issm device is opened or closed. */
static int modify_port(struct ib_device *device, u32 number, int mask, struct ib_port_modify *change)
{
	struct vib_work *work;

	if (!((change->set_port_cap_mask | change->clr_port_cap_mask) & IB_PORT_SM))
		return 0;
	work = new_message(VIB_IS_SM, GFP_KERNEL);
	if (!work)
		return -ENOMEM;
	work->message->is_sm = !!(change->set_port_cap_mask & IB_PORT_SM);
	vib_send(adapter_of(device), work);
	return 0;
}

/* An SMP with an empty route never reaches a queue: the sender sleeps here, as it would on firmware. */
static int process_mad(struct ib_device *device, int flags, u32 number, const struct ib_wc *wc, const struct ib_grh *grh,
		       const struct ib_mad *in, struct ib_mad *out, size_t *size, u16 *pkey_index)
{
	struct vib_adapter *adapter = adapter_of(device);
	const struct ib_smp *smp = (const void *)in;
	struct vib_packet *packet;
	struct vib_work *work;

	if (!wc) /* sysfs asks for the port's counters */
		return IB_MAD_RESULT_FAILURE;
	*pkey_index = wc->pkey_index; /* on Omni-Path the MAD layer reports this one, whoever answers */
	if (smp->mgmt_class != IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE || smp->hop_cnt || smp->method & IB_MGMT_METHOD_RESP)
		return IB_MAD_RESULT_SUCCESS;
	work = new_message(VIB_LOCAL, GFP_KERNEL);
	if (!work)
		return IB_MAD_RESULT_FAILURE;
	packet = &work->message->packet;
	packet->lid = be16_to_cpu(IB_LID_PERMISSIVE);
	packet->size = VIB_MAD_SIZE;
	if (smp->base_version == OPA_MGMT_BASE_VERSION)
		packet->size = min(wc->byte_len - sizeof(*grh), vib_mad_size(adapter));
	memcpy(packet->mad, (const void *)in, packet->size);
	out->mad_hdr = in->mad_hdr;

	guard(mutex)(&adapter->local_lock);
	scoped_guard(spinlock_irqsave, &adapter->lock)
		adapter->local = &out->mad_hdr;
	vib_send(adapter, work);
	wait_event_timeout(adapter->changed, !READ_ONCE(adapter->local) || READ_ONCE(adapter->is_unplugged), 5 * HZ);
	scoped_guard(spinlock_irqsave, &adapter->lock)
		adapter->local = NULL;
	if (!(out->mad_hdr.method & IB_MGMT_METHOD_RESP))
		return IB_MAD_RESULT_SUCCESS;
	*size = adapter->local_size;
	return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY;
}

static void free_all(struct vib_adapter *adapter, struct list_head *list)
{
	struct vib_work *work, *next;

	guard(spinlock_irqsave)(&adapter->lock);
	list_for_each_entry_safe(work, next, list, link)
		kfree(work);
	INIT_LIST_HEAD(list);
}

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 11, 0)
static int create_cq(struct ib_cq *cq, const struct ib_cq_init_attr *attr, struct ib_udata *udata)
#else
static int create_cq(struct ib_cq *cq, const struct ib_cq_init_attr *attr, struct uverbs_attr_bundle *bundle)
#endif
{
	INIT_LIST_HEAD(&cq_of(cq)->done);
	return 0;
}

static int destroy_cq(struct ib_cq *cq, struct ib_udata *udata)
{
	free_all(adapter_of(cq->device), &cq_of(cq)->done);
	return 0;
}

void vib_complete(struct vib_work *work)
{
	struct vib_cq *cq;

	if (!work->wc.qp) {
		kfree(work);
		return;
	}
	cq = cq_of(work->buffer ? work->wc.qp->recv_cq : work->wc.qp->send_cq);
	list_add_tail(&work->link, &cq->done);
	if (cq->is_armed) {
		cq->is_armed = false;
		cq->core.comp_handler(&cq->core, cq->core.cq_context); /* The handler only schedules the MAD layer's worker. */
	}
}

static int poll_cq(struct ib_cq *cq, int most, struct ib_wc *wc)
{
	struct vib_work *work, *next;
	int count = 0;

	guard(spinlock_irqsave)(&adapter_of(cq->device)->lock);
	list_for_each_entry_safe(work, next, &cq_of(cq)->done, link) {
		if (count == most)
			break;
		wc[count++] = work->wc;
		list_del(&work->link);
		kfree(work);
	}
	return count;
}

static int req_notify_cq(struct ib_cq *cq, enum ib_cq_notify_flags flags)
{
	guard(spinlock_irqsave)(&adapter_of(cq->device)->lock);
	cq_of(cq)->is_armed = true;
	return flags & IB_CQ_REPORT_MISSED_EVENTS && !list_empty(&cq_of(cq)->done);
}

static int create_qp(struct ib_qp *qp, struct ib_qp_init_attr *attr, struct ib_udata *udata)
{
	if (udata || (attr->qp_type != IB_QPT_SMI && attr->qp_type != IB_QPT_GSI))
		return -EOPNOTSUPP;
	qp->qp_num = attr->qp_type == IB_QPT_GSI;
	return 0;
}

static int destroy_qp(struct ib_qp *qp, struct ib_udata *udata)
{
	free_all(adapter_of(qp->device), &adapter_of(qp->device)->receives[qp->qp_num]);
	return 0;
}

static int create_ah(struct ib_ah *ah, struct rdma_ah_init_attr *attr, struct ib_udata *udata)
{
	ah_of(ah)->address = *attr->ah_attr;
	return 0;
}

/* The MAD layer needs this to match a response to its request. */
static int query_ah(struct ib_ah *ah, struct rdma_ah_attr *address)
{
	*address = ah_of(ah)->address;
	return 0;
}

static void address_packet(struct vib_packet *packet, const struct ib_ud_wr *request)
{
	const struct rdma_ah_attr *address = &ah_of(request->ah)->address;
	const struct ib_global_route *route = rdma_ah_read_grh(address);

	packet->qp = request->remote_qpn;
	packet->pkey_index = request->pkey_index;
	packet->lid = rdma_ah_get_dlid(address);
	packet->sl = rdma_ah_get_sl(address);
	packet->path_bits = rdma_ah_get_path_bits(address);
	packet->has_grh = !!(rdma_ah_get_ah_flags(address) & IB_AH_GRH);
	packet->grh.version_class_flow = cpu_to_be32(6 << 28 | route->traffic_class << 20 | (route->flow_label & 0xfffff));
	packet->grh.next_header = 0x1b; /* the kernel will not answer a GRH that names any other transport */
	packet->grh.hop_limit = route->hop_limit;
	memcpy(packet->grh.destination, &route->dgid, sizeof(route->dgid));
}

/*
 * The kernel's own SA client waits for ClassPortInfo on a work queue that the removal of any adapter flushes
 * (ib_sa_remove_one in Linux's sa_query.c). The bridge is then inside close(), and takes no send of its other
 * adapters. So such a send completes at once, and its query can time out.
 */
static void complete_early_if_awaited(struct vib_adapter *adapter, struct vib_work *work)
{
	const struct ib_mad_hdr *mad = (const void *)work->message->packet.mad;
	struct vib_work *completion;

	if (mad->mgmt_class != IB_MGMT_CLASS_SUBN_ADM || mad->attr_id != IB_MGMT_CLASSPORTINFO_ATTR_ID)
		return;
	completion = kzalloc(sizeof(*completion), GFP_ATOMIC);
	if (!completion)
		return;
	swap(completion->wc, work->wc);
	guard(spinlock_irqsave)(&adapter->lock);
	vib_complete(completion);
}

/* With no DMA device, the addresses in a request are kernel pointers. */
static int post_send(struct ib_qp *qp, const struct ib_send_wr *request, const struct ib_send_wr **failed)
{
	for (; request; request = request->next) {
		struct vib_work *work = new_message(VIB_PACKET, GFP_ATOMIC);
		struct vib_packet *packet;

		if (!work) {
			*failed = request;
			return -ENOMEM;
		}
		packet = &work->message->packet;
		for (int i = 0; i < request->num_sge; i++) {
			size_t size = min_t(size_t, request->sg_list[i].length, sizeof(packet->mad) - packet->size);

			memcpy(packet->mad + packet->size, (void *)(uintptr_t)request->sg_list[i].addr, size);
			packet->size += size;
		}
		packet->own_qp = qp->qp_num;
		address_packet(packet, ud_wr(request));
		work->wc = (struct ib_wc){ .wr_cqe = request->wr_cqe, .qp = qp, .opcode = IB_WC_SEND, .port_num = 1 };
		complete_early_if_awaited(adapter_of(qp->device), work);
		vib_send(adapter_of(qp->device), work);
	}
	return 0;
}

static int post_recv(struct ib_qp *qp, const struct ib_recv_wr *request, const struct ib_recv_wr **failed)
{
	struct vib_adapter *adapter = adapter_of(qp->device);

	for (; request; request = request->next) {
		struct vib_work *work = kzalloc(sizeof(*work), GFP_ATOMIC);

		if (!work) {
			*failed = request;
			return -ENOMEM;
		}
		work->buffer = (void *)(uintptr_t)request->sg_list->addr;
		work->wc = (struct ib_wc){ .wr_cqe = request->wr_cqe, .qp = qp, .opcode = IB_WC_RECV, .port_num = 1 };
		scoped_guard(spinlock_irqsave, &adapter->lock)
			list_add_tail(&work->link, &adapter->receives[qp->qp_num]);
	}
	return 0;
}

/* ib_core ignores a device that lacks any of these, though they have nothing to do. */
static int keep_pd(struct ib_pd *pd, struct ib_udata *udata) { return 0; }
static int modify_qp(struct ib_qp *qp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata) { return 0; }
static int destroy_ah(struct ib_ah *ah, u32 flags) { return 0; }
static int dereg_mr(struct ib_mr *mr, struct ib_udata *udata) { return 0; }
static struct ib_mr *get_dma_mr(struct ib_pd *pd, int access) { return ERR_PTR(-EOPNOTSUPP); }
static struct ib_mr *reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 address, int access,
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 17, 0)
				 struct ib_dmah *handle,
#endif
				 struct ib_udata *udata) { return ERR_PTR(-EOPNOTSUPP); }

const struct ib_device_ops vib_ops = {
	.owner = THIS_MODULE,
	.query_device = query_device, .query_port = query_port, .get_port_immutable = get_port_immutable,
	.query_gid = query_gid, .query_pkey = query_pkey, .modify_port = modify_port, .process_mad = process_mad,
	.create_cq = create_cq, .destroy_cq = destroy_cq, .poll_cq = poll_cq, .req_notify_cq = req_notify_cq,
	.create_qp = create_qp, .modify_qp = modify_qp, .destroy_qp = destroy_qp, .post_send = post_send, .post_recv = post_recv,
	.create_ah = create_ah, .query_ah = query_ah, .destroy_ah = destroy_ah, .alloc_pd = keep_pd, .dealloc_pd = keep_pd,
	.get_dma_mr = get_dma_mr, .reg_user_mr = reg_user_mr, .dereg_mr = dereg_mr,
	INIT_RDMA_OBJ_SIZE(ib_pd, vib_pd, core),
	INIT_RDMA_OBJ_SIZE(ib_qp, vib_qp, core),
	INIT_RDMA_OBJ_SIZE(ib_ah, vib_ah, core),
	INIT_RDMA_OBJ_SIZE(ib_cq, vib_cq, core),
};

static int alloc_ucontext(struct ib_ucontext *context, struct ib_udata *udata) { return 0; }
static void dealloc_ucontext(struct ib_ucontext *context) { }

/* Omni-Path's tools also open the device through libibverbs, which picks its provider by the driver's id. */
const struct ib_device_ops vib_omni_path_ops = {
	.driver_id = RDMA_DRIVER_HFI1, .uverbs_abi_ver = 2,
	.alloc_ucontext = alloc_ucontext, .dealloc_ucontext = dealloc_ucontext,
	INIT_RDMA_OBJ_SIZE(ib_ucontext, vib_context, core),
};
