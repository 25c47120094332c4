"""Who is asked, when, and what becomes of the answer. Nothing here knows a student's class."""
