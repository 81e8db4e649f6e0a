# Two kinds of node: one from a preset, and one from scratch. Try it with
#   raddle plan MODEL --cluster examples/cluster.yaml
version: 1

node_types:
  - preset: h100
    nodes: 4
    device:
      price: 2.50/h
    links:
      between_nodes: {bandwidth: 200 Gb/s}

  - name: a800
    nodes: 4
    devices_per_node: 8
    device:
      target: cuda:sm_80
      f32: {peak: 19.5 TFLOP/s}
      half: {peak: 312 TFLOP/s, sustained: 260 TFLOP/s}
      attention_efficiency: 55%
      memory: 80 GiB
      reserved_memory: 3 GiB
      memory_bandwidth: 2039 GB/s
      memory_efficiency: 80%
      overlap_efficiency: 75%
      power: 400 W
      price: 1.20/h
      failure_rate: 0.17/year
    links:
      in_node: {bandwidth: 200 GB/s, efficiency: 77%, latency: 24 us}
      between_nodes: {bandwidth: 100 Gb/s, efficiency: 80%, latency: 80 us}

software:
  overlap: data
