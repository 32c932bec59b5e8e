MyType = "Scheduler"
Name = "ap1"
Started = 10
