// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* /dev/vib: each open file is the cable of one adapter, and closing it removes the adapter. For test guests only. */
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/poll.h>
#include <linux/slab.h>

#include "adapter.h"

void vib_send(struct vib_adapter *adapter, struct vib_work *work)
{
	guard(spinlock_irqsave)(&adapter->lock);
	if (adapter->is_unplugged)
		vib_complete(work);
	else
		list_add_tail(&work->link, &adapter->outbox);
	wake_up(&adapter->changed);
}

/* A send completes only now, when the bridge takes it. */
static bool take_next(struct vib_adapter *adapter, struct vib_message *message)
{
	struct vib_work *work;

	guard(spinlock_irqsave)(&adapter->lock);
	work = list_first_entry_or_null(&adapter->outbox, struct vib_work, link);
	if (!work)
		return false;
	list_del(&work->link);
	*message = *work->message;
	vib_complete(work);
	return true;
}

/* Like any datagram, the packet is lost if no buffer waits for it. */
static void receive(struct vib_adapter *adapter, const struct vib_packet *packet)
{
	struct vib_work *work;

	if (packet->own_qp > 1 || packet->size > vib_mad_size(adapter))
		return;
	guard(spinlock_irqsave)(&adapter->lock);
	work = list_first_entry_or_null(&adapter->receives[packet->own_qp], struct vib_work, link);
	if (!work)
		return;
	list_del(&work->link);
	memcpy(work->buffer, &packet->grh, sizeof(packet->grh));
	memcpy(work->buffer + sizeof(packet->grh), packet->mad, packet->size);
	work->wc.byte_len = sizeof(packet->grh) + packet->size;
	work->wc.wc_flags = packet->has_grh ? IB_WC_GRH : 0;
	work->wc.src_qp = packet->qp;
	work->wc.slid = packet->lid;
	work->wc.sl = packet->sl;
	work->wc.dlid_path_bits = packet->path_bits;
	work->wc.pkey_index = packet->pkey_index;
	vib_complete(work);
}

static void answer_local(struct vib_adapter *adapter, const struct vib_packet *packet)
{
	const struct ib_mad_hdr *answer = (const void *)packet->mad;

	guard(spinlock_irqsave)(&adapter->lock);
	if (adapter->local && adapter->local->tid == answer->tid && packet->size <= vib_mad_size(adapter)) {
		memcpy((void *)adapter->local, packet->mad, packet->size);
		adapter->local_size = packet->size;
		adapter->local = NULL;
		wake_up(&adapter->changed);
	}
}

static void announce(struct vib_adapter *adapter, enum ib_event_type type)
{
	ib_dispatch_event(&(struct ib_event){ .device = &adapter->device, .element.port_num = 1, .event = type });
}

static int set_port(struct vib_adapter *adapter, const struct vib_port *new)
{
	struct vib_port old;

	guard(mutex)(&adapter->plug_lock);
	old = adapter->port;
	scoped_guard(spinlock_irqsave, &adapter->lock)
		adapter->port = *new;
	if (!adapter->is_registered) {
		int error;

		adapter->device.node_guid = new->node_guid;
		if (new->link == VIB_OMNI_PATH)
			ib_set_device_ops(&adapter->device, &vib_omni_path_ops);
		error = ib_register_device(&adapter->device, new->name, NULL);
		adapter->is_registered = !error;
		return error;
	}
	if (old.lid != new->lid || old.lmc != new->lmc)
		announce(adapter, IB_EVENT_LID_CHANGE);
	if (old.sm_lid != new->sm_lid || old.sm_sl != new->sm_sl)
		announce(adapter, IB_EVENT_SM_CHANGE);
	if (memcmp(old.gid, new->gid, sizeof(old.gid)))
		announce(adapter, IB_EVENT_GID_CHANGE);
	if (memcmp(old.pkeys, new->pkeys, sizeof(old.pkeys)))
		announce(adapter, IB_EVENT_PKEY_CHANGE);
	if ((old.state == IB_PORT_ACTIVE) != (new->state == IB_PORT_ACTIVE))
		announce(adapter, new->state == IB_PORT_ACTIVE ? IB_EVENT_PORT_ACTIVE : IB_EVENT_PORT_ERR);
	return 0;
}

static int wire_open(struct inode *inode, struct file *file)
{
	struct vib_adapter *adapter = ib_alloc_device(vib_adapter, device);

	if (!adapter)
		return -ENOMEM;
	mutex_init(&adapter->plug_lock);
	mutex_init(&adapter->local_lock);
	init_waitqueue_head(&adapter->changed);
	spin_lock_init(&adapter->lock);
	INIT_LIST_HEAD(&adapter->outbox);
	INIT_LIST_HEAD(&adapter->receives[0]);
	INIT_LIST_HEAD(&adapter->receives[1]);
	adapter->device.node_type = RDMA_NODE_IB_CA;
	adapter->device.phys_port_cnt = 1;
	adapter->device.num_comp_vectors = 1;
	ib_set_device_ops(&adapter->device, &vib_ops);
	file->private_data = adapter;
	return stream_open(inode, file);
}

static int wire_release(struct inode *inode, struct file *file)
{
	struct vib_adapter *adapter = file->private_data;
	struct vib_work *work, *next;

	scoped_guard(spinlock_irqsave, &adapter->lock) {
		adapter->is_unplugged = true;
		/* The MAD layer does not release a device while a send is incomplete. */
		list_for_each_entry_safe(work, next, &adapter->outbox, link)
			vib_complete(work);
		INIT_LIST_HEAD(&adapter->outbox);
	}
	wake_up(&adapter->changed);
	if (adapter->is_registered)
		ib_unregister_device(&adapter->device);
	ib_dealloc_device(&adapter->device);
	return 0;
}

/* A read never waits, so the bridge must poll first. */
static ssize_t wire_read(struct file *file, char __user *to, size_t size, loff_t *offset)
{
	struct vib_message *message __free(kfree) = kmalloc(sizeof(*message), GFP_KERNEL);

	if (size != sizeof(*message))
		return -EINVAL;
	if (!message)
		return -ENOMEM;
	if (!take_next(file->private_data, message))
		return -EAGAIN;
	return copy_to_user(to, message, size) ? -EFAULT : (ssize_t)size;
}

static ssize_t wire_write(struct file *file, const char __user *from, size_t size, loff_t *offset)
{
	struct vib_adapter *adapter = file->private_data;
	struct vib_message *message __free(kfree) = kmalloc(sizeof(*message), GFP_KERNEL);

	if (size != sizeof(*message))
		return -EINVAL;
	if (!message)
		return -ENOMEM;
	if (copy_from_user(message, from, size))
		return -EFAULT;
	switch (message->kind) {
	case VIB_PACKET:
		receive(adapter, &message->packet);
		return size;
	case VIB_LOCAL:
		answer_local(adapter, &message->packet);
		return size;
	case VIB_PORT:
		message->port.name[sizeof(message->port.name) - 1] = 0;
		return set_port(adapter, &message->port) ?: (ssize_t)size;
	default:
		return -EINVAL;
	}
}

static __poll_t wire_poll(struct file *file, poll_table *table)
{
	struct vib_adapter *adapter = file->private_data;

	poll_wait(file, &adapter->changed, table);
	guard(spinlock_irqsave)(&adapter->lock);
	return EPOLLOUT | (list_empty(&adapter->outbox) ? 0 : EPOLLIN);
}

static const struct file_operations wire_operations = {
	.owner = THIS_MODULE, .open = wire_open, .release = wire_release, .read = wire_read, .write = wire_write, .poll = wire_poll,
};
static struct miscdevice wire = { .minor = MISC_DYNAMIC_MINOR, .name = "vib", .fops = &wire_operations };

module_misc_device(wire);
MODULE_DESCRIPTION("Virtual InfiniBand and Omni-Path adapter for tests");
MODULE_LICENSE("Dual MIT/GPL");
