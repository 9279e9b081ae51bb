# Any option of Pipeline can go here:
# schedule: "0 6 * * *"
# retries: 2
# variables: {month: "01"}

# Each block is a file beside this one, NAME.py or NAME.sql, with the blocks that it reads.
blocks:
