"""Fields and statuses by name, and link rates."""

import re

import pytest

from beds.libraries import OURS, program, scenarios

# A class, and mad.h's name for each of its attributes with the dumper that shows it.
ATTRIBUTES = {
    "IB_SMI_CLASS IB_SMI_DIRECT_CLASS": """IB_ATTR_NODE_INFO:nodeinfo IB_ATTR_SWITCH_INFO:switchinfo IB_ATTR_PORT_INFO:portinfo
        IB_ATTR_PORT_INFO_EXT:portinfo_ext IB_ATTR_MLNX_EXT_PORT_INFO:mlnx_ext_port_info""",
    "IB_SA_CLASS IB_PERFORMANCE_CLASS IB_CC_CLASS": "CLASS_PORT_INFO:classportinfo",
    "IB_CC_CLASS": """IB_CC_ATTR_CONGESTION_INFO:cc_congestioninfo IB_CC_ATTR_CONGESTION_KEY_INFO:cc_congestionkeyinfo
        IB_CC_ATTR_SWITCH_CONGESTION_SETTING:cc_switchcongestionsetting IB_CC_ATTR_TIMESTAMP:cc_timestamp""",
    "IB_PERFORMANCE_CLASS": """IB_GSI_PORT_SAMPLES_CONTROL:portsamples_control IB_GSI_PORT_SAMPLES_RESULT:portsamples_result
        IB_GSI_PORT_COUNTERS:perfcounters IB_GSI_PORT_COUNTERS_EXT:perfcounters_ext
        IB_GSI_PORT_RCV_ERROR_DETAILS:perfcounters_rcv_err IB_GSI_PORT_XMIT_DISCARD_DETAILS:perfcounters_xmt_disc
        IB_GSI_PORT_PORT_OP_RCV_COUNTERS:perfcounters_port_op_rcv_counters
        IB_GSI_PORT_PORT_FLOW_CTL_COUNTERS:perfcounters_port_flow_ctl_counters
        IB_GSI_PORT_PORT_VL_OP_PACKETS:perfcounters_port_vl_op_packet IB_GSI_PORT_PORT_VL_OP_DATA:perfcounters_port_vl_op_data
        IB_GSI_PORT_PORT_VL_XMIT_FLOW_CTL_UPDATE_ERRORS:perfcounters_port_vl_xmit_flow_ctl_update_errors
        IB_GSI_PORT_PORT_VL_XMIT_WAIT_COUNTERS:perfcounters_port_vl_xmit_wait_counters
        IB_GSI_PORT_EXT_SPEEDS_COUNTERS:port_ext_speeds_counters IB_GSI_SW_PORT_VL_CONGESTION:perfcounters_sw_port_vl_congestion
        IB_GSI_PORT_RCV_CON_CTRL:perfcounters_rcv_con_ctrl IB_GSI_PORT_SL_RCV_FECN:perfcounters_sl_rcv_fecn
        IB_GSI_PORT_SL_RCV_BECN:perfcounters_sl_rcv_becn IB_GSI_PORT_XMIT_CON_CTRL:perfcounters_xmit_con_ctrl
        IB_GSI_PORT_VL_XMIT_TIME_CONG:perfcounters_vl_xmit_time_cong IB_GSI_PORT_XMIT_DATA_SL:perfcounters_xmt_sl
        IB_GSI_PORT_RCV_DATA_SL:perfcounters_rcv_sl""",
}
# These come last, so that the indexes of the others stay as they were released.
UNDUMPED = {"IB_ATTR_PORT_INFO": ["LinkSpeedExtActive2", "LinkSpeedExtSupported2", "LinkSpeedExtEnabled2"]}


@pytest.mark.parametrize("scenario", scenarios("names.c"))
def test_by_name(scenario):
    assert OURS.run(program("names.c"), scenario).stdout == "passed\n"


def test_an_attributes_fields_are_those_of_its_dump():
    values = dict(re.findall(r"(\w+) = (\w+)", (OURS.include / "infiniband/mad.h").read_text()))
    for classes, attributes in ATTRIBUTES.items():
        for management_class in classes.split():
            for attribute, dumper in (pair.split(":") for pair in attributes.split()):
                printed = OURS.run(program("names.c"), values[management_class], values[attribute], f"mad_dump_{dumper}").stdout
                dump, labels = printed.split("--\n")
                assert re.findall(r"^(\S.*?):\.", dump, re.M) + UNDUMPED.get(attribute, []) == labels.splitlines() != [], attribute
