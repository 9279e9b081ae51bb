blocks:
  load: []
  clean: [load]
  save: [clean]
