from clearwell.blocks import FileIO, data_loader


@data_loader
def load():
    return FileIO().load("orders.csv")
