# A Mage project, which Clearwell runs in place. Mage gets a copy with its own imports.
project_type: standalone
variables_dir: ../mage_data
help_improve_mage: false # or it sends usage statistics
