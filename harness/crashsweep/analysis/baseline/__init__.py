"""What clean runs teach: which traffic is the job, its points, and how it ends."""
