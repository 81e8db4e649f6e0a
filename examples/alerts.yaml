# Prometheus rules for the metrics of `raddle train --metrics`.
groups:
  - name: raddle
    rules:
      - alert: RaddleOverPowerCap
        expr: >
          sum by (training) (raddle_rank_power_watts) > on (training) 1.05 * raddle_power_cap_watts
          and on (training) raddle_running == 1
        for: 2m
        annotations:
          summary: "{{ $labels.training }} draws {{ $value | humanize }}W, which is over its cap"
      - alert: RaddleOverRatedPower
        expr: >
          raddle_rank_power_watts > on (training) group_left 1.1 * raddle_rated_power_watts
          and on (training) raddle_running == 1
        for: 5m
        annotations:
          summary: "Rank {{ $labels.rank }} on {{ $labels.node }} draws {{ $value | humanize }}W"
      - alert: RaddleHot
        expr: raddle_rank_temperature_celsius > 85 and on (training) raddle_running == 1
        for: 2m
        annotations:
          summary: "Rank {{ $labels.rank }} on {{ $labels.node }} is at {{ $value }} degrees Celsius"
      # Every rank's step is as long as the slowest one's, so this compares the time without the waits.
      - alert: RaddleStraggler
        expr: >
          (raddle_rank_step_seconds - raddle_rank_communication_seconds) > on (training, stage) group_left
          1.5 * quantile by (training, stage) (0.25, raddle_rank_step_seconds - raddle_rank_communication_seconds)
          and on (training) raddle_running == 1
        for: 5m
        annotations:
          summary: "Rank {{ $labels.rank }} on {{ $labels.node }} keeps its stage waiting"
