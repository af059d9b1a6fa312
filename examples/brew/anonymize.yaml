# What Lethe copies from the Brew database, and what it hides on the way.
#
# Only the tables listed here are copied. Under "fields", give a column one of
# these rules:
#
#   hash         Replace the value with a long code. The same value always gives
#                the same code, so analysts can still count and match people.
#   truncate     Shorten a name: "Иван Иванов" becomes "ИванИ."
#   encrypt      Lock the value with a key of that person's own.
#   drop         Leave the column out altogether.
#   passthrough  Copy the value as it is.
#
# A column with no rule is copied as it is.
#
# "subject" marks a table of people, who can ask to be forgotten. "belongs_to"
# says which column makes a row theirs, so that it is erased with them.
#
# Indent with spaces, not tabs. Anything after a # is a comment.

# The salt is mixed into every hash. Whoever knows it can test a guess, such as
# an email address, against the codes. With real data, keep it out of this file:
# write ${ANONYMIZE_SALT} here and set that variable to a long random text.
salt: "sandbox-salt"

tables:
  # Shops hold nothing personal. {} means "no rules".
  shops: {}

  customers:
    subject: true
    fields:
      email: hash
      phone: hash
      full_name: truncate
      birth_date: drop

  orders:
    belongs_to: {customer_id: customers}
    fields:
      # People type anything here: names, phone numbers, allergies.
      notes: drop

  order_items:
    belongs_to: {order_id: orders}

  events:
    belongs_to: {customer_id: customers}
    fields:
      # An IP address can identify a household.
      ip: hash
