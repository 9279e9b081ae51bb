# A slow extraction that can be killed at any moment. The readings are made up.
#
#   clearwell run sensors.yaml     # stop it half way, even with kill -9
#   clearwell resume

- implementation: sensor_steps:Stations
  arguments:
    pages: 60
    seconds_per_page: !env [SECONDS_PER_PAGE, 0.2]

- implementation: clearwell.records:ValueProjection
  arguments:
    projection: !jmespath readings
    additional_values:
      station: !jmespath id

- implementation: sensor_steps:InRange
  arguments: {field: celsius, low: -60, high: 60}

- implementation: sensor_steps:AddFahrenheit

- implementation: clearwell:Table
  arguments: {url: "sqlite:///sensors.db", name: readings, mode: append}
