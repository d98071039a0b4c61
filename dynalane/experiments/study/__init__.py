"""The engineer's question: does a dynamic lane pay at this junction, and on what timetable?"""
