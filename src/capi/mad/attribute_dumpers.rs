//! Show whole attributes as text
//!
//! Each of these is an ib_mad_dump_fn that writes a line "Label:.....value" for every field of the
//! attribute at `val`, which is in wire order. `valsz` is ignored. 4096 bytes hold any of them. In
//! a smaller `buf` the text ends early, with a newline and a terminator; nothing is written when
//! `bufsz` is 0. A null pointer gives no text and sets errno to EINVAL.

use std::ffi::{c_char, c_int, c_void};

use super::printing::attribute;
use crate::capi::boundary::{Region, TextBuffer, entry};
use crate::dump::{FieldRanges, extent};
use crate::field::*;

macro_rules! attribute_dumpers {
    ($($name:ident: $what:literal, $($first:ident..$end:ident),+;)*) => {
        $(
            #[unsafe(no_mangle)]
            pub unsafe extern "C" fn $name(buf: *mut c_char, bufsz: c_int, val: *mut c_void, _: c_int) {
                // SAFETY: `buf` is null or has room for `bufsz` bytes, and `val` is null or this attribute.
                unsafe { dump(buf, bufsz, val, const { sized(&[$($first.id..$end.id),+]) }) }
            }
        )*

        /// Each dumper's name and description, for the header.
        #[cfg(test)]
        pub fn descriptions() -> Vec<(&'static str, String)> {
            vec![$((
                stringify!($name),
                format!("Shows {}, from {} bytes.", $what, extent(&[$($first.id..$end.id),+])),
            )),*]
        }
    };
}

const fn sized(ranges: &FieldRanges) -> (&FieldRanges, usize) {
    (ranges, extent(ranges))
}

/// # Safety
/// `buf` is null or has room for `bufsz` bytes, and `val` is null or holds `size`.
unsafe fn dump(
    buf: *mut c_char,
    bufsz: c_int,
    val: *const c_void,
    (ranges, size): (&FieldRanges, usize),
) {
    // SAFETY: `buf` is null or has room for `bufsz` bytes, and `val` is null or holds `size`.
    let (buffer, data) = unsafe { (TextBuffer::new(buf, bufsz), Region::new(val, size)) };
    entry(|| buffer.fill(|text| attribute(text, ranges, data)));
}

attribute_dumpers! {
    mad_dump_nodeinfo: "NodeInfo",
        IB_NODE_BASE_VERS_F..IB_NODE_LAST_F;
    mad_dump_portinfo: "PortInfo",
        IB_PORT_MKEY_F..IB_PORT_LAST_F,
        IB_PORT_CAPMASK2_F..IB_PORT_LINK_SPEED_EXT_LAST_F;
    mad_dump_portstates: "PortInfo's link state and physical state",
        IB_PORT_STATE_F..IB_PORT_LINK_DOWN_DEF_F;
    mad_dump_portinfo_ext: "PortInfoExtended",
        IB_PORT_EXT_CAPMASK_F..IB_PORT_EXT_LAST_F,
        IB_PORT_EXT_HDR_FEC_MODE_SUPPORTED_F..IB_PORT_EXT_HDR_FEC_MODE_LAST_F,
        IB_PORT_EXT_NDR_FEC_MODE_SUPPORTED_F..IB_PORT_EXT_NDR_FEC_MODE_LAST_F;
    mad_dump_mlnx_ext_port_info: "Mellanox's ExtendedPortInfo",
        IB_MLNX_EXT_PORT_STATE_CHG_ENABLE_F..IB_MLNX_EXT_PORT_LAST_F;
    mad_dump_switchinfo: "SwitchInfo",
        IB_SW_LINEAR_FDB_CAP_F..IB_SW_LAST_F;
    mad_dump_classportinfo: "ClassPortInfo",
        IB_CPI_BASEVER_F..IB_PC_XMT_DATA_SL0_F;
    mad_dump_perfcounters: "PortCounters",
        IB_PC_PORT_SELECT_F..IB_PC_VL15_DROPPED_F,
        IB_PC_QP1_DROP_F..IB_PORT_EXT_HDR_FEC_MODE_SUPPORTED_F,
        IB_PC_VL15_DROPPED_F..IB_PC_LAST_F;
    mad_dump_perfcounters_ext: "PortCountersExtended",
        IB_PC_EXT_PORT_SELECT_F..IB_PC_EXT_LAST_F,
        IB_PC_EXT_COUNTER_SELECT2_F..IB_PC_EXT_ERR_LAST_F;
    mad_dump_perfcounters_xmt_sl: "PortXmitDataSL",
        IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
        IB_PC_XMT_DATA_SL0_F..IB_PC_XMT_DATA_SL_LAST_F;
    mad_dump_perfcounters_rcv_sl: "PortRcvDataSL",
        IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
        IB_PC_RCV_DATA_SL0_F..IB_PC_RCV_DATA_SL_LAST_F;
    mad_dump_perfcounters_xmt_disc: "PortXmitDiscardDetails",
        IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
        IB_PC_XMT_INACT_DISC_F..IB_PC_XMT_DISC_LAST_F;
    mad_dump_perfcounters_rcv_err: "PortRcvErrorDetails",
        IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
        IB_PC_RCV_LOCAL_PHY_ERR_F..IB_PC_RCV_ERR_LAST_F;
    mad_dump_perfcounters_port_op_rcv_counters: "PortOpRcvCounters",
        IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
        IB_PC_PORT_OP_RCV_PKTS_F..IB_PC_PORT_OP_RCV_COUNTERS_LAST_F;
    mad_dump_perfcounters_port_flow_ctl_counters: "PortFlowCtlCounters",
        IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
        IB_PC_PORT_XMIT_FLOW_PKTS_F..IB_PC_PORT_FLOW_CTL_COUNTERS_LAST_F;
    mad_dump_perfcounters_port_vl_op_packet: "PortVLOpPackets",
        IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
        IB_PC_PORT_VL_OP_PACKETS0_F..IB_PC_PORT_VL_OP_PACKETS_LAST_F;
    mad_dump_perfcounters_port_vl_op_data: "PortVLOpData",
        IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
        IB_PC_PORT_VL_OP_DATA0_F..IB_PC_PORT_VL_OP_DATA_LAST_F;
    mad_dump_perfcounters_port_vl_xmit_flow_ctl_update_errors: "PortVLXmitFlowCtlUpdateErrors",
        IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
        IB_PC_PORT_VL_XMIT_FLOW_CTL_UPDATE_ERRORS0_F..IB_PC_PORT_VL_XMIT_FLOW_CTL_UPDATE_ERRORS_LAST_F;
    mad_dump_perfcounters_port_vl_xmit_wait_counters: "PortVLXmitWaitCounters",
        IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
        IB_PC_PORT_VL_XMIT_WAIT0_F..IB_PC_PORT_VL_XMIT_WAIT_COUNTERS_LAST_F;
    mad_dump_perfcounters_sw_port_vl_congestion: "SwPortVLCongestion",
        IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
        IB_PC_SW_PORT_VL_CONGESTION0_F..IB_PC_SW_PORT_VL_CONGESTION_LAST_F;
    mad_dump_perfcounters_rcv_con_ctrl: "PortRcvConCtrl",
        IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
        IB_PC_RCV_CON_CTRL_PKT_RCV_FECN_F..IB_PC_RCV_CON_CTRL_LAST_F;
    mad_dump_perfcounters_sl_rcv_fecn: "PortSLRcvFECN",
        IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
        IB_PC_SL_RCV_FECN0_F..IB_PC_SL_RCV_FECN_LAST_F;
    mad_dump_perfcounters_sl_rcv_becn: "PortSLRcvBECN",
        IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
        IB_PC_SL_RCV_BECN0_F..IB_PC_SL_RCV_BECN_LAST_F;
    mad_dump_perfcounters_xmit_con_ctrl: "PortXmitConCtrl",
        IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
        IB_PC_XMIT_CON_CTRL_TIME_CONG_F..IB_PC_XMIT_CON_CTRL_LAST_F;
    mad_dump_perfcounters_vl_xmit_time_cong: "PortVLXmitTimeCong",
        IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
        IB_PC_VL_XMIT_TIME_CONG0_F..IB_PC_VL_XMIT_TIME_CONG_LAST_F;
    mad_dump_portsamples_control: "PortSamplesControl",
        IB_PSC_OPCODE_F..IB_PSC_LAST_F;
    mad_dump_portsamples_result: "PortSamplesResult",
        IB_PSR_TAG_F..IB_PSR_LAST_F;
    mad_dump_port_ext_speeds_counters: "PortExtendedSpeedsCounters",
        IB_PESC_PORT_SELECT_F..IB_PESC_LAST_F;
    mad_dump_port_ext_speeds_counters_rsfec_active: "PortExtendedSpeedsCounters while RS-FEC is active",
        IB_PESC_RSFEC_PORT_SELECT_F..IB_PESC_RSFEC_LAST_F;
    mad_dump_cc_congestioninfo: "CongestionInfo",
        IB_CC_CONGESTION_INFO_F..IB_CC_CONGESTION_INFO_LAST_F;
    mad_dump_cc_congestionkeyinfo: "CongestionKeyInfo",
        IB_CC_CONGESTION_KEY_INFO_CC_KEY_F..IB_CC_CONGESTION_KEY_INFO_LAST_F;
    mad_dump_cc_congestionlog: "the head of any CongestionLog",
        IB_CC_CONGESTION_LOG_LOGTYPE_F..IB_CC_CONGESTION_LOG_LAST_F;
    mad_dump_cc_congestionlogswitch: "the head of a switch's CongestionLog",
        IB_CC_CONGESTION_LOG_SWITCH_LOG_EVENTS_COUNTER_F..IB_CC_CONGESTION_LOG_SWITCH_LAST_F;
    mad_dump_cc_congestionlogentryswitch: "an entry of a switch's CongestionLog",
        IB_CC_CONGESTION_LOG_ENTRY_SWITCH_SLID_F..IB_CC_CONGESTION_LOG_ENTRY_SWITCH_LAST_F;
    mad_dump_cc_congestionlogca: "the head of an adapter's CongestionLog",
        IB_CC_CONGESTION_LOG_CA_THRESHOLD_EVENT_COUNTER_F..IB_CC_CONGESTION_LOG_CA_LAST_F;
    mad_dump_cc_congestionlogentryca: "an entry of an adapter's CongestionLog",
        IB_CC_CONGESTION_LOG_ENTRY_CA_LOCAL_QP_CN_ENTRY_F..IB_CC_CONGESTION_LOG_ENTRY_CA_LAST_F;
    mad_dump_cc_switchcongestionsetting: "SwitchCongestionSetting",
        IB_CC_SWITCH_CONGESTION_SETTING_CONTROL_MAP_F..IB_CC_SWITCH_CONGESTION_SETTING_LAST_F;
    mad_dump_cc_switchportcongestionsettingelement: "an element of SwitchPortCongestionSetting",
        IB_CC_SWITCH_PORT_CONGESTION_SETTING_ELEMENT_VALID_F..IB_CC_SWITCH_PORT_CONGESTION_SETTING_ELEMENT_LAST_F;
    mad_dump_cc_cacongestionsetting: "the head of CACongestionSetting",
        IB_CC_CA_CONGESTION_SETTING_PORT_CONTROL_F..IB_CC_CA_CONGESTION_SETTING_LAST_F;
    mad_dump_cc_cacongestionentry: "an entry of CACongestionSetting",
        IB_CC_CA_CONGESTION_ENTRY_CCTI_TIMER_F..IB_CC_CA_CONGESTION_ENTRY_LAST_F;
    mad_dump_cc_congestioncontroltable: "the head of CongestionControlTable",
        IB_CC_CONGESTION_CONTROL_TABLE_CCTI_LIMIT_F..IB_CC_CONGESTION_CONTROL_TABLE_LAST_F;
    mad_dump_cc_congestioncontroltableentry: "an entry of CongestionControlTable",
        IB_CC_CONGESTION_CONTROL_TABLE_ENTRY_CCT_SHIFT_F..IB_CC_CONGESTION_CONTROL_TABLE_ENTRY_LAST_F;
    mad_dump_cc_timestamp: "a congestion Timestamp",
        IB_CC_TIMESTAMP_F..IB_CC_TIMESTAMP_LAST_F;
}
