#pragma once

// What keeps a warm call from allocating. Not for direct use.

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <stdexcept>
#include <utility>
#include <vector>

namespace frit::detail {

/// A vector whose first few items live inside it. Unlike std::vector's, they move when it does.
template <class Item, std::size_t inline_count>
class SmallVector {
 public:
  // NOLINTBEGIN(readability-identifier-naming)
  using value_type = Item;
  using iterator = Item*;
  using const_iterator = const Item*;
  // NOLINTEND(readability-identifier-naming)

  // With `= default`, `SmallVector{}` would zero the inline items.
  SmallVector() noexcept {}  // NOLINT(modernize-use-equals-default)
  explicit SmallVector(std::size_t count) : SmallVector() { resize(count); }
  SmallVector(std::size_t count, const Item& item) : SmallVector() { resize(count, item); }
  template <std::forward_iterator Iterator>
  SmallVector(Iterator first, Iterator last) : SmallVector() {
    append(first, last);
  }
  SmallVector(std::initializer_list<Item> items) : SmallVector(items.begin(), items.end()) {}
  SmallVector(const std::vector<Item>& items) : SmallVector(items.begin(), items.end()) {}
  SmallVector(const SmallVector& other) : SmallVector(other.begin(), other.end()) {}
  SmallVector(SmallVector&& other) noexcept { take(other); }
  ~SmallVector() { release(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) {
      assign(other.begin(), other.end());
    }
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      release();
      take(other);
    }
    return *this;
  }

  operator std::vector<Item>() const { return {begin(), end()}; }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] Item* data() { return items_; }
  [[nodiscard]] const Item* data() const { return items_; }
  [[nodiscard]] Item* begin() { return items_; }
  [[nodiscard]] const Item* begin() const { return items_; }
  [[nodiscard]] Item* end() { return items_ + size_; }
  [[nodiscard]] const Item* end() const { return items_ + size_; }
  [[nodiscard]] Item& front() { return items_[0]; }
  [[nodiscard]] const Item& front() const { return items_[0]; }
  [[nodiscard]] Item& back() { return items_[size_ - 1]; }
  [[nodiscard]] const Item& back() const { return items_[size_ - 1]; }
  Item& operator[](std::size_t index) { return items_[index]; }
  const Item& operator[](std::size_t index) const { return items_[index]; }
  [[nodiscard]] const Item& at(std::size_t index) const {
    if (index >= size_) {
      throw std::out_of_range("SmallVector::at");
    }
    return items_[index];
  }

  void reserve(std::size_t count) {
    if (count > capacity_) {
      grow(std::max(count, 2 * capacity_));
    }
  }

  template <class... Arguments>
  Item& emplace_back(Arguments&&... arguments) {
    if (size_ == capacity_) {
      // The arguments may refer to items that are about to move.
      Item item(std::forward<Arguments>(arguments)...);
      grow(2 * capacity_);
      std::construct_at(end(), std::move(item));
    } else {
      std::construct_at(end(), std::forward<Arguments>(arguments)...);
    }
    return items_[size_++];
  }
  void push_back(const Item& item) { emplace_back(item); }
  void push_back(Item&& item) { emplace_back(std::move(item)); }
  void pop_back() { truncate(size_ - 1); }
  void clear() { truncate(0); }

  void resize(std::size_t count) {
    reserve(count);
    if (count > size_) {
      std::uninitialized_value_construct(end(), items_ + count);
      size_ = count;
    }
    truncate(count);
  }

  void resize(std::size_t count, Item item) {
    reserve(count);
    if (count > size_) {
      std::uninitialized_fill(end(), items_ + count, item);
      size_ = count;
    }
    truncate(count);
  }

  void assign(std::size_t count, Item item) {
    clear();
    resize(count, std::move(item));
  }
  /// Here and in `insert`, the range must not lie in this vector.
  template <std::forward_iterator Iterator>
  void assign(Iterator first, Iterator last) {
    clear();
    append(first, last);
  }

  template <std::forward_iterator Iterator>
  void insert(const Item* place, Iterator first, Iterator last) {
    const std::ptrdiff_t position = place - items_;
    const std::size_t old_size = size_;
    append(first, last);
    std::rotate(items_ + position, items_ + old_size, end());
  }
  void insert(const Item* place, std::size_t count, const Item& item) {
    const SmallVector items(count, item);
    insert(place, items.begin(), items.end());
  }
  void insert(const Item* place, const Item& item) { insert(place, 1, item); }

  void erase(Item* first, Item* last) {
    if (first != last) {
      truncate(std::move(last, end(), first) - items_);
    }
  }
  void erase(Item* place) { erase(place, place + 1); }

  friend bool operator==(const SmallVector& left, const SmallVector& right) {
    return std::equal(left.begin(), left.end(), right.begin(), right.end());
  }

 private:
  [[nodiscard]] Item* inline_items() { return reinterpret_cast<Item*>(storage_); }
  [[nodiscard]] bool is_inline() { return items_ == inline_items(); }

  template <class Iterator>
  void append(Iterator first, Iterator last) {
    reserve(size_ + std::distance(first, last));
    for (; first != last; ++first, ++size_) {
      std::construct_at(end(), *first);
    }
  }

  void truncate(std::size_t count) {
    std::destroy(items_ + count, end());
    size_ = count;
  }

  void grow(std::size_t capacity) {
    Item* const items = std::allocator<Item>().allocate(capacity);
    std::uninitialized_move(begin(), end(), items);
    release();
    items_ = items;
    capacity_ = capacity;
  }

  /// Leaves the members dangling.
  void release() {
    std::destroy(begin(), end());
    if (!is_inline()) {
      std::allocator<Item>().deallocate(items_, capacity_);
    }
  }

  /// Overwrites the members, and leaves `other` empty.
  void take(SmallVector& other) {
    items_ = other.is_inline() ? inline_items() : other.items_;
    size_ = other.size_;
    capacity_ = other.capacity_;
    for (std::size_t index = 0; other.is_inline() && index < size_; ++index) {
      std::construct_at(items_ + index, std::move(other.items_[index]));
      std::destroy_at(other.items_ + index);
    }
    other.items_ = other.inline_items();
    other.size_ = 0;
    other.capacity_ = inline_count;
  }

  Item* items_ = inline_items();
  std::size_t size_ = 0;
  std::size_t capacity_ = inline_count;
  alignas(Item) std::byte storage_[inline_count * sizeof(Item)];  // NOLINT(*-avoid-c-arrays)
};

}  // namespace frit::detail
