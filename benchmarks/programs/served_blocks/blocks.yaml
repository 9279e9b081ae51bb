blocks:
  load: []
  clean: [load]
  export: [clean]
