name: trips
uuid: trips
type: python
blocks:
  - {uuid: load, name: load, type: data_loader, language: python, upstream_blocks: [], downstream_blocks: [clean]}
  - {uuid: clean, name: clean, type: transformer, language: python, upstream_blocks: [load], downstream_blocks: [save]}
  - {uuid: save, name: save, type: data_exporter, language: python, upstream_blocks: [clean], downstream_blocks: []}
