# Tests of the alert rules, for `promtool test rules`. Each series has one value for each minute.
rule_files:
  - ../dist/alerts.yml
evaluation_interval: 1m

tests:
  - name: A cable is pulled and put back. The end that can be read reports the link, and the other has failed.
    interval: 1m
    input_series:
      - {series: 'infiniband_link_up{guid="1", port="1", node="host"}', values: 1 1 0x9 1 1}
      - {series: 'infiniband_port_failed{guid="1", port="1", node="host"}', values: 0 0 1x9 0 0}
      - {series: 'infiniband_link_info{guid="1", port="1", node="host", peer_node="leaf", peer_port="7"}', values: 1x13}
      - {series: 'infiniband_link_up{guid="2", port="7", node="leaf"}', values: 1 1 0x9 1 1}
      - {series: 'infiniband_port_failed{guid="2", port="7", node="leaf"}', values: 0x13}
      - {series: 'infiniband_link_info{guid="2", port="7", node="leaf", peer_node="host", peer_port="1"}', values: 1x13}
    alert_rule_test:
      - {eval_time: 2m, alertname: InfinibandLinkDown}
      - eval_time: 3m
        alertname: InfinibandLinkDown
        exp_alerts:
          - exp_labels: {severity: warning, guid: "2", port: "7", node: leaf, peer_node: host, peer_port: "1"}
            exp_annotations: {summary: The link from leaf port 7 to host port 1 is down.}
      - eval_time: 10m
        alertname: InfinibandPortFailed
        exp_alerts:
          - exp_labels: {severity: warning, guid: "1", port: "1", node: host}
            exp_annotations: {summary: The counters of host port 1 cannot be read. infiniband_port_failure says why.}
      - {eval_time: 12m, alertname: InfinibandLinkDown}
      - {eval_time: 12m, alertname: InfinibandPortFailed}
      - {eval_time: 12m, alertname: InfinibandLinkFlapping}

  - name: One of two links runs at 1X.
    interval: 1m
    input_series:
      - series: infiniband_link_degraded{guid="1", port="1", node="leaf"}
        values: 1x6
      - series: infiniband_link_info{guid="1", port="1", node="leaf", peer_node="host", peer_port="1", width="1X", speed="HDR"}
        values: 1x6
      - series: infiniband_link_degraded{guid="1", port="2", node="leaf"}
        values: 0x6
      - series: infiniband_link_info{guid="1", port="2", node="leaf", peer_node="other", peer_port="1", width="4X", speed="HDR"}
        values: 1x6
    alert_rule_test:
      - eval_time: 6m
        alertname: InfinibandLinkDegraded
        exp_alerts:
          - exp_labels: {severity: warning, guid: "1", port: "1", node: leaf, peer_node: host, peer_port: "1", width: 1X, speed: HDR}
            exp_annotations: {summary: The link from leaf port 1 to host port 1 runs at only 1X HDR.}

  - name: One link stays inactive, and another is so only until the subnet manager comes.
    interval: 1m
    input_series:
      - series: infiniband_link_inactive{guid="1", port="1", node="leaf"}
        values: 1x6
      - series: infiniband_link_info{guid="1", port="1", node="leaf", peer_node="spine", peer_port="4"}
        values: 1x6
      - series: infiniband_link_inactive{guid="1", port="2", node="leaf"}
        values: 1 stale
      - series: infiniband_link_info{guid="1", port="2", node="leaf", peer_node="host", peer_port="1"}
        values: 1x6
    alert_rule_test:
      - eval_time: 6m
        alertname: InfinibandLinkInactive
        exp_alerts:
          - exp_labels: {severity: warning, guid: "1", port: "1", node: leaf, peer_node: spine, peer_port: "4"}
            exp_annotations: {summary: "The link from leaf port 1 to spine port 4 is up, but no subnet manager has made it active."}

  - name: Links flap, as their counter or their state shows. A reboot is no flapping, nor is losing sight of a port.
    interval: 1m
    input_series:
      - series: infiniband_link_downed_total{port="1", node="leaf"}
        values: 0+1x10
      - series: infiniband_link_up{port="2", node="leaf"}
        values: 1 0 1 0 1 0 1 0 1 1 1
      - series: infiniband_port_failed{port="2", node="leaf"}
        values: 0x10
      - series: infiniband_link_up{port="1", node="distant"}
        values: 1 0 1 0 1 0 1 0 1 1 1
      - series: infiniband_port_failed{port="1", node="distant"}
        values: 0 1 0 1 0 1 0 1 0 0 0
      - series: infiniband_link_downed_total{port="3", node="leaf"}
        values: 5x4 6 7x4
    alert_rule_test:
      - eval_time: 10m
        alertname: InfinibandLinkFlapping
        exp_alerts:
          - exp_labels: {severity: warning, port: "1", node: leaf}
            exp_annotations: {summary: The link of leaf port 1 keeps going down.}
          - exp_labels: {severity: warning, port: "2", node: leaf}
            exp_annotations: {summary: The link of leaf port 2 keeps going down.}

  - name: Two kinds of errors rise on one port. Old errors and a reset do not count.
    interval: 1m
    input_series:
      - series: infiniband_symbol_error_total{port="1", node="leaf"}
        values: 0+10x15
      - series: infiniband_receive_errors_total{port="1", node="leaf"}
        values: 0+10x15
      - series: infiniband_symbol_error_total{port="2", node="leaf"}
        values: 5000x5 0x9
    alert_rule_test:
      - eval_time: 15m
        alertname: InfinibandErrorsRising
        exp_alerts:
          - exp_labels: {severity: warning, port: "1", node: leaf}
            exp_annotations: {summary: Errors are rising on leaf port 1.}

  - name: An error counter stops at its maximum, and so do counters that always will.
    interval: 1m
    input_series:
      - series: infiniband_counter_saturated{port="1", node="host", counter="symbol_error_total"}
        values: 1x6
      - series: infiniband_counter_saturated{port="1", node="host", counter="transmit_wait_total"}
        values: 1x6
      - series: infiniband_counter_saturated{port="1", node="host", counter="receive_bytes_total"}
        values: 1x6
    alert_rule_test:
      - eval_time: 6m
        alertname: InfinibandCounterSaturated
        exp_alerts:
          - exp_labels: {severity: warning, port: "1", node: host, counter: symbol_error_total}
            exp_annotations: {summary: "symbol_error_total of host port 1 has stopped at its maximum, and hides new errors until it is reset."}

  - name: One switch dies, and one port of another fails while its link is up.
    interval: 1m
    input_series:
      - {series: 'infiniband_port_failed{guid="1", port="1", node="dead"}', values: 1x6}
      - {series: 'infiniband_link_up{guid="1", port="1", node="dead"}', values: 0x6}
      - {series: 'infiniband_link_info{guid="1", port="1", node="dead", node_type="switch"}', values: 1x6}
      - {series: 'infiniband_port_failed{guid="2", port="1", node="leaf"}', values: 1x6}
      - {series: 'infiniband_link_up{guid="2", port="1", node="leaf"}', values: 1x6}
      - {series: 'infiniband_link_info{guid="2", port="1", node="leaf", node_type="switch"}', values: 1x6}
      - {series: 'infiniband_port_failed{guid="2", port="2", node="leaf"}', values: 0x6}
      - {series: 'infiniband_link_info{guid="2", port="2", node="leaf", node_type="switch"}', values: 1x6}
    alert_rule_test:
      - eval_time: 6m
        alertname: InfinibandSwitchDown
        exp_alerts:
          - exp_labels: {severity: critical, guid: "1", node: dead}
            exp_annotations: {summary: The switch dead does not answer.}
      - eval_time: 6m
        alertname: InfinibandPortFailed
        exp_alerts:
          - exp_labels: {severity: warning, guid: "1", port: "1", node: dead}
            exp_annotations: {summary: The counters of dead port 1 cannot be read. infiniband_port_failure says why.}
          - exp_labels: {severity: warning, guid: "2", port: "1", node: leaf}
            exp_annotations: {summary: The counters of leaf port 1 cannot be read. infiniband_port_failure says why.}

  - name: A host appears, while a hung one keeps discovery incomplete. Those that were there when the exporter started are not new.
    interval: 1m
    input_series:
      - {series: infiniband_discovery_complete, values: 0x40}
      - {series: infiniband_local_port_up, values: 1x40}
      - {series: 'infiniband_link_up{guid="1", port="1", node="old"}', values: 1x40}
      - {series: 'infiniband_link_info{guid="1", port="1", node_type="ca"}', values: 1x40}
      - {series: 'infiniband_link_up{guid="2", port="1", node="new"}', values: _x20 1x20}
      - {series: 'infiniband_link_info{guid="2", port="1", node_type="ca"}', values: _x20 1x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: InfinibandHostChanged}
      - eval_time: 25m
        alertname: InfinibandHostChanged
        exp_alerts:
          - exp_labels: {severity: info, guid: "2", port: "1", node: new}
            exp_annotations: {summary: "new port 1 is new, or has a new name, LID or adapter."}
      - {eval_time: 40m, alertname: InfinibandHostChanged}

  - name: The exporter's own cable is out, which gives one alert and not one for each port.
    interval: 1m
    input_series:
      - {series: 'infiniband_local_port_up{instance="a", device="mlx5_0", local_port="1"}', values: 0x20}
      - {series: 'infiniband_discovery_complete{instance="a", device="mlx5_0", local_port="1"}', values: 0x20}
      - {series: 'infiniband_link_up{instance="a", guid="1", port="1"}', values: 0x20}
      - {series: 'infiniband_link_info{instance="a", guid="1", port="1", node_type="switch"}', values: 1x20}
      - {series: 'infiniband_port_failed{instance="a", guid="1", port="1"}', values: 1x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: InfinibandExporterPortDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, device: mlx5_0, local_port: "1"}
            exp_annotations: {summary: "Port 1 of mlx5_0 on a is not active, so the fabric is not being watched."}
      - {eval_time: 20m, alertname: InfinibandLinkDown}
      - {eval_time: 20m, alertname: InfinibandPortFailed}
      - {eval_time: 20m, alertname: InfinibandSwitchDown}
      - {eval_time: 20m, alertname: InfinibandDiscoveryIncomplete}

  - name: Discovery stays incomplete, and then sweeps stop.
    interval: 1m
    input_series:
      - {series: 'infiniband_local_port_up{instance="a"}', values: 1x30}
      - {series: 'infiniband_discovery_complete{instance="a"}', values: 0x30}
      - {series: 'infiniband_sweep_timestamp_seconds{instance="a"}', values: 0+60x15 900x14}
    alert_rule_test:
      - eval_time: 16m
        alertname: InfinibandDiscoveryIncomplete
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "Discovery from a does not reach all that is connected. The exporter's log says where it stops."}
      - {eval_time: 16m, alertname: InfinibandSweepStale}
      - eval_time: 30m
        alertname: InfinibandSweepStale
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: The exporter on a has not ended a sweep for 10 minutes.}

  - name: The exporter dies, so that its series end.
    interval: 1m
    input_series:
      - {series: 'infiniband_sweep_timestamp_seconds{instance="a"}', values: 0+60x5 stale}
    alert_rule_test:
      - {eval_time: 14m, alertname: InfinibandSweepStale}
      - eval_time: 12h
        alertname: InfinibandSweepStale
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: The exporter on a has not ended a sweep for 10 minutes.}
