//! Says which fields each attribute has, for the dumpers and for look-ups by name.

use std::ops::Range;

use crate::dump::FieldRanges;
use crate::field::*;
use crate::wire::Class;

/// Names the attribute that a row of a table is about, by its classes and its ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Id {
    /// Every class has this attribute.
    Any(u16),
    /// Both classes of subnet management have this attribute.
    Smp(u16),
    /// Every class but those of subnet management has this attribute.
    General(u16),
    Sa(u16),
    Performance(u16),
    Congestion(u16),
    /// The row's dumper shows only a part of an attribute, or a second layout of one.
    Part,
}

impl Id {
    fn is(self, class: Class, attribute: u16) -> bool {
        match self {
            Self::Any(id) => id == attribute,
            Self::Smp(id) => class.is_smp() && id == attribute,
            Self::General(id) => !class.is_smp() && id == attribute,
            Self::Sa(id) => class == Class::SA && id == attribute,
            Self::Performance(id) => class == Class::PERFORMANCE && id == attribute,
            Self::Congestion(id) => class == Class::CONGESTION && id == attribute,
            Self::Part => false,
        }
    }
}

/// Calls the macro `$user` with the table of all dumpers, so that the C layer and this file share
/// one list. A row is `dumper: description, attribute, ranges of fields;`.
#[macro_export]
macro_rules! attribute_table {
    ($user:ident) => {
        $user! {
            mad_dump_nodeinfo: "NodeInfo", Smp(0x11),
                IB_NODE_BASE_VERS_F..IB_NODE_LAST_F;
            mad_dump_portinfo: "PortInfo", Smp(0x15),
                IB_PORT_MKEY_F..IB_PORT_LAST_F,
                IB_PORT_CAPMASK2_F..IB_PORT_LINK_SPEED_EXT_LAST_F;
            mad_dump_portstates: "PortInfo's link state and physical state", Part,
                IB_PORT_STATE_F..IB_PORT_LINK_DOWN_DEF_F;
            mad_dump_portinfo_ext: "PortInfoExtended", Smp(0x33),
                IB_PORT_EXT_CAPMASK_F..IB_PORT_EXT_LAST_F,
                IB_PORT_EXT_HDR_FEC_MODE_SUPPORTED_F..IB_PORT_EXT_HDR_FEC_MODE_LAST_F,
                IB_PORT_EXT_NDR_FEC_MODE_SUPPORTED_F..IB_PORT_EXT_NDR_FEC_MODE_LAST_F;
            mad_dump_mlnx_ext_port_info: "Mellanox's ExtendedPortInfo", Smp(0xff90),
                IB_MLNX_EXT_PORT_STATE_CHG_ENABLE_F..IB_MLNX_EXT_PORT_LAST_F;
            mad_dump_switchinfo: "SwitchInfo", Smp(0x12),
                IB_SW_LINEAR_FDB_CAP_F..IB_SW_LAST_F;
            mad_dump_classportinfo: "ClassPortInfo", General(0x01),
                IB_CPI_BASEVER_F..IB_PC_XMT_DATA_SL0_F;
            mad_dump_perfcounters: "PortCounters", Performance(0x12),
                IB_PC_PORT_SELECT_F..IB_PC_VL15_DROPPED_F,
                IB_PC_QP1_DROP_F..IB_PORT_EXT_HDR_FEC_MODE_SUPPORTED_F,
                IB_PC_VL15_DROPPED_F..IB_PC_LAST_F;
            mad_dump_perfcounters_ext: "PortCountersExtended", Performance(0x1d),
                IB_PC_EXT_PORT_SELECT_F..IB_PC_EXT_LAST_F,
                IB_PC_EXT_COUNTER_SELECT2_F..IB_PC_EXT_ERR_LAST_F;
            mad_dump_perfcounters_xmt_sl: "PortXmitDataSL", Performance(0x36),
                IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
                IB_PC_XMT_DATA_SL0_F..IB_PC_XMT_DATA_SL_LAST_F;
            mad_dump_perfcounters_rcv_sl: "PortRcvDataSL", Performance(0x37),
                IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
                IB_PC_RCV_DATA_SL0_F..IB_PC_RCV_DATA_SL_LAST_F;
            mad_dump_perfcounters_xmt_disc: "PortXmitDiscardDetails", Performance(0x16),
                IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
                IB_PC_XMT_INACT_DISC_F..IB_PC_XMT_DISC_LAST_F;
            mad_dump_perfcounters_rcv_err: "PortRcvErrorDetails", Performance(0x15),
                IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
                IB_PC_RCV_LOCAL_PHY_ERR_F..IB_PC_RCV_ERR_LAST_F;
            mad_dump_perfcounters_port_op_rcv_counters: "PortOpRcvCounters", Performance(0x17),
                IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
                IB_PC_PORT_OP_RCV_PKTS_F..IB_PC_PORT_OP_RCV_COUNTERS_LAST_F;
            mad_dump_perfcounters_port_flow_ctl_counters: "PortFlowCtlCounters", Performance(0x18),
                IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
                IB_PC_PORT_XMIT_FLOW_PKTS_F..IB_PC_PORT_FLOW_CTL_COUNTERS_LAST_F;
            mad_dump_perfcounters_port_vl_op_packet: "PortVLOpPackets", Performance(0x19),
                IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
                IB_PC_PORT_VL_OP_PACKETS0_F..IB_PC_PORT_VL_OP_PACKETS_LAST_F;
            mad_dump_perfcounters_port_vl_op_data: "PortVLOpData", Performance(0x1a),
                IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
                IB_PC_PORT_VL_OP_DATA0_F..IB_PC_PORT_VL_OP_DATA_LAST_F;
            mad_dump_perfcounters_port_vl_xmit_flow_ctl_update_errors: "PortVLXmitFlowCtlUpdateErrors", Performance(0x1b),
                IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
                IB_PC_PORT_VL_XMIT_FLOW_CTL_UPDATE_ERRORS0_F..IB_PC_PORT_VL_XMIT_FLOW_CTL_UPDATE_ERRORS_LAST_F;
            mad_dump_perfcounters_port_vl_xmit_wait_counters: "PortVLXmitWaitCounters", Performance(0x1c),
                IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
                IB_PC_PORT_VL_XMIT_WAIT0_F..IB_PC_PORT_VL_XMIT_WAIT_COUNTERS_LAST_F;
            mad_dump_perfcounters_sw_port_vl_congestion: "SwPortVLCongestion", Performance(0x30),
                IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
                IB_PC_SW_PORT_VL_CONGESTION0_F..IB_PC_SW_PORT_VL_CONGESTION_LAST_F;
            mad_dump_perfcounters_rcv_con_ctrl: "PortRcvConCtrl", Performance(0x31),
                IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
                IB_PC_RCV_CON_CTRL_PKT_RCV_FECN_F..IB_PC_RCV_CON_CTRL_LAST_F;
            mad_dump_perfcounters_sl_rcv_fecn: "PortSLRcvFECN", Performance(0x32),
                IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
                IB_PC_SL_RCV_FECN0_F..IB_PC_SL_RCV_FECN_LAST_F;
            mad_dump_perfcounters_sl_rcv_becn: "PortSLRcvBECN", Performance(0x33),
                IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
                IB_PC_SL_RCV_BECN0_F..IB_PC_SL_RCV_BECN_LAST_F;
            mad_dump_perfcounters_xmit_con_ctrl: "PortXmitConCtrl", Performance(0x34),
                IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
                IB_PC_XMIT_CON_CTRL_TIME_CONG_F..IB_PC_XMIT_CON_CTRL_LAST_F;
            mad_dump_perfcounters_vl_xmit_time_cong: "PortVLXmitTimeCong", Performance(0x35),
                IB_PC_PORT_SELECT_F..IB_PC_ERR_SYM_F,
                IB_PC_VL_XMIT_TIME_CONG0_F..IB_PC_VL_XMIT_TIME_CONG_LAST_F;
            mad_dump_portsamples_control: "PortSamplesControl", Performance(0x10),
                IB_PSC_OPCODE_F..IB_PSC_LAST_F;
            mad_dump_portsamples_result: "PortSamplesResult", Performance(0x11),
                IB_PSR_TAG_F..IB_PSR_LAST_F;
            mad_dump_port_ext_speeds_counters: "PortExtendedSpeedsCounters", Performance(0x1f),
                IB_PESC_PORT_SELECT_F..IB_PESC_LAST_F;
            mad_dump_port_ext_speeds_counters_rsfec_active: "PortExtendedSpeedsCounters while RS-FEC is active", Part,
                IB_PESC_RSFEC_PORT_SELECT_F..IB_PESC_RSFEC_LAST_F;
            mad_dump_cc_congestioninfo: "CongestionInfo", Congestion(0x11),
                IB_CC_CONGESTION_INFO_F..IB_CC_CONGESTION_INFO_LAST_F;
            mad_dump_cc_congestionkeyinfo: "CongestionKeyInfo", Congestion(0x12),
                IB_CC_CONGESTION_KEY_INFO_CC_KEY_F..IB_CC_CONGESTION_KEY_INFO_LAST_F;
            mad_dump_cc_congestionlog: "the head of any CongestionLog", Part,
                IB_CC_CONGESTION_LOG_LOGTYPE_F..IB_CC_CONGESTION_LOG_LAST_F;
            mad_dump_cc_congestionlogswitch: "the head of a switch's CongestionLog", Part,
                IB_CC_CONGESTION_LOG_SWITCH_LOG_EVENTS_COUNTER_F..IB_CC_CONGESTION_LOG_SWITCH_LAST_F;
            mad_dump_cc_congestionlogentryswitch: "an entry of a switch's CongestionLog", Part,
                IB_CC_CONGESTION_LOG_ENTRY_SWITCH_SLID_F..IB_CC_CONGESTION_LOG_ENTRY_SWITCH_LAST_F;
            mad_dump_cc_congestionlogca: "the head of an adapter's CongestionLog", Part,
                IB_CC_CONGESTION_LOG_CA_THRESHOLD_EVENT_COUNTER_F..IB_CC_CONGESTION_LOG_CA_LAST_F;
            mad_dump_cc_congestionlogentryca: "an entry of an adapter's CongestionLog", Part,
                IB_CC_CONGESTION_LOG_ENTRY_CA_LOCAL_QP_CN_ENTRY_F..IB_CC_CONGESTION_LOG_ENTRY_CA_LAST_F;
            mad_dump_cc_switchcongestionsetting: "SwitchCongestionSetting", Congestion(0x14),
                IB_CC_SWITCH_CONGESTION_SETTING_CONTROL_MAP_F..IB_CC_SWITCH_CONGESTION_SETTING_LAST_F;
            mad_dump_cc_switchportcongestionsettingelement: "an element of SwitchPortCongestionSetting", Part,
                IB_CC_SWITCH_PORT_CONGESTION_SETTING_ELEMENT_VALID_F..IB_CC_SWITCH_PORT_CONGESTION_SETTING_ELEMENT_LAST_F;
            mad_dump_cc_cacongestionsetting: "the head of CACongestionSetting", Part,
                IB_CC_CA_CONGESTION_SETTING_PORT_CONTROL_F..IB_CC_CA_CONGESTION_SETTING_LAST_F;
            mad_dump_cc_cacongestionentry: "an entry of CACongestionSetting", Part,
                IB_CC_CA_CONGESTION_ENTRY_CCTI_TIMER_F..IB_CC_CA_CONGESTION_ENTRY_LAST_F;
            mad_dump_cc_congestioncontroltable: "the head of CongestionControlTable", Part,
                IB_CC_CONGESTION_CONTROL_TABLE_CCTI_LIMIT_F..IB_CC_CONGESTION_CONTROL_TABLE_LAST_F;
            mad_dump_cc_congestioncontroltableentry: "an entry of CongestionControlTable", Part,
                IB_CC_CONGESTION_CONTROL_TABLE_ENTRY_CCT_SHIFT_F..IB_CC_CONGESTION_CONTROL_TABLE_ENTRY_LAST_F;
            mad_dump_cc_timestamp: "a congestion Timestamp", Congestion(0x18),
                IB_CC_TIMESTAMP_F..IB_CC_TIMESTAMP_LAST_F;
        }
    };
}

macro_rules! by_id {
    ($($dumper:ident: $what:literal, $kind:ident $(($id:literal))?, $($first:ident..$end:ident),+;)*) => {
        static DUMPED: &[(Id, &FieldRanges)] = &[
            $((Id::$kind $(($id))?, &[$($first.id..$end.id),+])),*
        ];
    };
}
attribute_table!(by_id);

const fn span(first: Field, last: Field) -> Range<u16> {
    first.id..last.id + 1
}

const fn only(field: Field) -> Range<u16> {
    span(field, field)
}

/// These fields appear in no dump. They follow an attribute's dumped fields, because programs may
/// have stored the indexes of those.
static UNDUMPED: &[(Id, Range<u16>)] = &[
    (Id::Any(0x02), span(IB_NOTICE_IS_GENERIC_F, IB_NOTICE_DATA_144_CAPMASK_F)),
    (Id::Smp(0x10), only(IB_NODE_DESC_F)),
    (Id::Smp(0x14), span(IB_GI_GUID0_F, IB_GI_GUID7_F)),
    (Id::Smp(0x15), span(IB_PORT_LINK_SPEED_EXT_ACTIVE_2_F, IB_PORT_LINK_SPEED_EXT_ENABLED_2_F)),
    (Id::Smp(0x17), only(IB_SLTOVL_MAPPING_TABLE_F)),
    (Id::Smp(0x18), only(IB_VL_ARBITRATION_TABLE_F)),
    (Id::Smp(0x19), only(IB_LINEAR_FORW_TBL_F)),
    (Id::Smp(0x1b), only(IB_MULTICAST_FORW_TBL_F)),
    (Id::Smp(0x20), span(IB_SMINFO_GUID_F, IB_SMINFO_STATE_F)),
    (Id::Sa(0x11), span(IB_SA_NR_LID_F, IB_SA_NR_NODEDESC_F)),
    (Id::Sa(0x30), span(IB_SA_GIR_LID_F, IB_SA_GIR_GUID7_F)),
    (Id::Sa(0x31), span(IB_SA_SR_ID_F, IB_SA_SR_DATA_F)),
    (Id::Sa(0x35), span(IB_SA_PR_DGID_F, IB_SA_PR_SL_F)),
    (Id::Sa(0x38), span(IB_SA_MCM_MGID_F, IB_SA_MCM_PROXY_JOIN_F)),
    (Id::Sa(0x3a), span(IB_SA_MP_NPATH_F, IB_SA_MP_GID0_F)),
];

/// These fields belong to one of several layouts of an attribute, or lie at an offset within one
/// of its entries. A program that reads all of an attribute's fields would get nonsense from them,
/// so they are found only by name. A name may begin with the row's prefix, which tells two layouts
/// apart where both have a field of that name.
static BY_NAME_ONLY: &[(Id, &str, Range<u16>)] = &[
    (Id::Performance(0x1f), "RSFEC.", span(IB_PESC_RSFEC_PORT_SELECT_F, IB_PESC_RSFEC_LAST_F)),
    (Id::Sa(0x31), "", span(IB_ATS_SM_NODE_ADDR_F, IB_ATS_SM_NODE_NAME_F)),
    (
        Id::Congestion(0x13),
        "Switch.",
        span(IB_CC_CONGESTION_LOG_LOGTYPE_F, IB_CC_CONGESTION_LOG_ENTRY_SWITCH_LAST_F),
    ),
    (
        Id::Congestion(0x13),
        "CA.",
        span(IB_CC_CONGESTION_LOG_LOGTYPE_F, IB_CC_CONGESTION_LOG_LAST_F),
    ),
    (
        Id::Congestion(0x13),
        "CA.",
        span(
            IB_CC_CONGESTION_LOG_CA_THRESHOLD_EVENT_COUNTER_F,
            IB_CC_CONGESTION_LOG_ENTRY_CA_LAST_F,
        ),
    ),
    (
        Id::Congestion(0x15),
        "",
        span(
            IB_CC_SWITCH_PORT_CONGESTION_SETTING_ELEMENT_VALID_F,
            IB_CC_SWITCH_PORT_CONGESTION_SETTING_ELEMENT_LAST_F,
        ),
    ),
    (
        Id::Congestion(0x16),
        "",
        span(IB_CC_CA_CONGESTION_SETTING_PORT_CONTROL_F, IB_CC_CA_CONGESTION_ENTRY_LAST_F),
    ),
    (
        Id::Congestion(0x17),
        "",
        span(
            IB_CC_CONGESTION_CONTROL_TABLE_CCTI_LIMIT_F,
            IB_CC_CONGESTION_CONTROL_TABLE_ENTRY_LAST_F,
        ),
    ),
];

/// Returns an attribute's fields: those of its dump in that order, and then any others.
pub fn fields(class: Class, attribute: u16) -> impl Iterator<Item = &'static Field> {
    let dumped = DUMPED.iter().filter(move |row| row.0.is(class, attribute)).flat_map(|row| row.1);
    let others = UNDUMPED.iter().filter(move |row| row.0.is(class, attribute)).map(|row| &row.1);
    dumped.chain(others).cloned().flat_map(Field::among)
}

/// Finds the field with this name, in any letter case and with any white space around it.
pub fn find(class: Class, attribute: u16, name: &[u8]) -> Option<&'static Field> {
    let name = name.trim_ascii();
    let has_label = |field: &Field, label| field.label().to_bytes().eq_ignore_ascii_case(label);
    fields(class, attribute).find(|field| has_label(field, name)).or_else(|| {
        let mut rows = BY_NAME_ONLY.iter().filter(|row| row.0.is(class, attribute));
        rows.find_map(|(_, prefix, ids)| {
            let label = match name.split_at_checked(prefix.len()) {
                Some((start, rest)) if start.eq_ignore_ascii_case(prefix.as_bytes()) => rest,
                _ => name,
            };
            Field::among(ids.clone()).find(|field| has_label(field, label))
        })
    })
}
