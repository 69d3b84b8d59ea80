name: lists
