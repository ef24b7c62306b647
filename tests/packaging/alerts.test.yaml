# Run by `make lint`, with `promtool test rules`.
rule_files: [../../manifests/chart/alerts.yaml]
tests:
  - name: a healthy cluster with a standby and passing trouble raises nothing
    interval: 1m
    input_series:
      - { series: 'cloudprovider_openstack_build_info{job="ccm",instance="a"}', values: 1x60 }
      - { series: 'cloudprovider_openstack_build_info{job="ccm",instance="b"}', values: 1x60 }
      - { series: 'leader_election_master_status{job="ccm",instance="a"}', values: 1x30 0x29 }
      - { series: 'leader_election_master_status{job="ccm",instance="b"}', values: 0x32 1x27 }
      - { series: 'openstack_api_requests_total{job="ccm"}', values: 0+10x60 }
      - { series: 'openstack_api_request_errors_total{job="ccm"}', values: 0+1x60 }
      - { series: 'cloudprovider_openstack_services{state="failed"}', values: 0x30 1x5 0x23 }
      - { series: 'cloudprovider_openstack_services{state="provisioning"}', values: 0x30 3x10 0x18 }
      - { series: 'cloudprovider_openstack_nodes{state="uninitialized"}', values: 0x30 9x5 0x23 }
      - { series: 'cloudprovider_openstack_drift_repairs_total{kind="route"}', values: 0x9 2x50 }
      - { series: cloudprovider_openstack_config_current, values: 1x60 }
    promql_expr_test:
      - expr: max_over_time(ALERTS{alertstate="firing"}[1h])
        eval_time: 1h
        exp_samples: []

  - name: each lasting fault raises its alert
    interval: 1m
    input_series:
      - { series: 'cloudprovider_openstack_build_info{job="ccm",instance="a"}', values: 1x60 }
      - { series: 'leader_election_master_status{job="ccm",instance="a"}', values: 0x60 }
      - { series: 'leader_election_master_status{job="scheduler",instance="a"}', values: 1x60 }
      - { series: 'openstack_api_requests_total{job="ccm"}', values: 0+10x60 }
      - { series: 'openstack_api_request_errors_total{job="ccm"}', values: 0+9x60 }
      - { series: 'cloudprovider_openstack_services{state="failed"}', values: 1x60 }
      - { series: 'cloudprovider_openstack_services{state="provisioning"}', values: 1x60 }
      - { series: 'cloudprovider_openstack_healthy_members{service_name="web"}', values: 0x60 }
      - { series: 'cloudprovider_openstack_healthy_members{service_name="shop"}', values: 1x60 }
      - { series: 'cloudprovider_openstack_nodes{state="uninitialized"}', values: 1x60 }
      - { series: 'cloudprovider_openstack_drift_repairs_total{kind="route"}', values: 0+1x60 }
      - { series: cloudprovider_openstack_config_current, values: 0x60 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - { labels: '{alertname="OpenStackConfigurationNotApplied"}', value: 1 }
          - { labels: '{alertname="OpenStackControllerHasNoLeader"}', value: 1 }
          - { labels: '{alertname="OpenStackDriftKeepsReturning"}', value: 1 }
          - { labels: '{alertname="OpenStackLoadBalancerFailing"}', value: 1 }
          - { labels: '{alertname="OpenStackLoadBalancerPending"}', value: 1 }
          - { labels: '{alertname="OpenStackLoadBalancerUnhealthy"}', value: 1 }
          - { labels: '{alertname="OpenStackNodeUninitialized"}', value: 1 }
          - { labels: '{alertname="OpenStackRequestsFailing"}', value: 1 }
